// The plugin's settings as TensorRT fields. One table serves the creator's list, parsing and serialising.
#pragma once

#include <NvInferRuntime.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "rsedge.h"

namespace rsedge {

// The names are EfficientNMS's where it has the same setting.
class Fields {
 public:
  explicit Fields(const rsedge_suppression& rule = {RSEDGE_SOFT, RSEDGE_SIOU, 0.25f, 0.3f, 0.45f, 5000, 0})
      : rule_(rule) {}
  Fields(const Fields&) = delete;  // the table points into this object

  const rsedge_suppression& rule() const { return rule_; }
  const nvinfer1::PluginFieldCollection* collection() const { return &collection_; }

  // Returns false if there is no field of this name, type and length.
  bool set(const nvinfer1::PluginField& given) {
    const auto field = std::find_if(table_.begin(), table_.end(), [&](const nvinfer1::PluginField& known) {
      return given.name && std::strcmp(known.name, given.name) == 0;
    });
    if (field == table_.end() || given.type != field->type || given.length != 1 || !given.data) return false;
    std::memcpy(const_cast<void*>(field->data), given.data, 4);
    return true;
  }

 private:
  using Type = nvinfer1::PluginFieldType;

  rsedge_suppression rule_;
  const std::array<nvinfer1::PluginField, 7> table_ = {{
      {"score_threshold", &rule_.min_score, Type::kFLOAT32, 1},
      {"max_output_boxes", &rule_.max_detections, Type::kINT32, 1},
      {"sigma", &rule_.sigma, Type::kFLOAT32, 1},
      {"iou_threshold", &rule_.threshold, Type::kFLOAT32, 1},
      {"method", &rule_.method, Type::kINT32, 1},
      {"overlap", &rule_.overlap, Type::kINT32, 1},
      {"class_agnostic", &rule_.class_agnostic, Type::kINT32, 1},
  }};
  const nvinfer1::PluginFieldCollection collection_ = {int32_t(table_.size()), table_.data()};
};

}  // namespace rsedge

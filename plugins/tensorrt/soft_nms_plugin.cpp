// RsedgeSoftNMS: rsedge_cuda_select as an IPluginV3, with the inputs and outputs of EfficientNMS.
//
// In:   boxes [B, N, 4] (xyxy) and scores [B, N, C], FP32.
// Out:  num_detections [B, 1] INT32, detection_boxes [B, M, 4], detection_scores [B, M], and
//       detection_classes [B, M] INT32.
// Link: with no TensorRT library. It uses only interfaces that 10.3 and 11 lay out alike, so one build serves both.
#include <cstdio>
#include <new>

#include "arguments.h"
#include "fields.h"
#include "rsedge_cuda.h"

namespace rsedge {
namespace {

using namespace nvinfer1;

constexpr const char *kName = "RsedgeSoftNMS", *kVersion = "1", *kNamespace = "";

enum Input { kBoxes, kScores, kInputs };
enum Output { kCounts, kKeptBoxes, kKeptScores, kKeptClasses, kOutputs };
constexpr DataType kOutputTypes[kOutputs] = {DataType::kINT32, DataType::kFLOAT, DataType::kFLOAT, DataType::kINT32};

constexpr const char* kWrongInputs = "the inputs must be boxes [B, N, 4] and scores [B, N, C], both FP32";

// TensorRT takes only a status, so the cause goes to stderr. Its logger is out of reach: see setLoggerFinder.
int32_t report(const char* problem) {
  if (problem) std::fprintf(stderr, "%s: %s\n", kName, problem);
  return problem ? 1 : 0;
}

// TensorRT promises only upper bounds here, and it may derive different ones for the two inputs.
const char* check_bounds(const Dims& boxes, const Dims& scores) {
  if (boxes.nbDims != 3 || scores.nbDims != 3 || boxes.d[2] < 4) return kWrongInputs;
  return check_sizes(scores.d[0], scores.d[1], scores.d[2]);
}

const char* check_shapes(const Dims& boxes, const Dims& scores) {
  if (const char* problem = check_bounds(boxes, scores)) return problem;
  return boxes.d[0] == scores.d[0] && boxes.d[1] == scores.d[1] && boxes.d[2] == 4 ? nullptr : kWrongInputs;
}

thread_local bool bypassed = false;  // see rsedge_plugin_bypass

class SoftNms final : public IPluginV3, public IPluginV3OneCore, public IPluginV3OneBuild, public IPluginV3OneRuntime {
 public:
  explicit SoftNms(const rsedge_suppression& rule) : fields_(rule) {}

  IPluginCapability* getCapabilityInterface(PluginCapabilityType type) noexcept override {
    if (type == PluginCapabilityType::kBUILD) return static_cast<IPluginV3OneBuild*>(this);
    if (type == PluginCapabilityType::kRUNTIME) return static_cast<IPluginV3OneRuntime*>(this);
    return static_cast<IPluginV3OneCore*>(this);
  }

  IPluginV3* clone() noexcept override { return new (std::nothrow) SoftNms(fields_.rule()); }

  const char* getPluginName() const noexcept override { return kName; }
  const char* getPluginVersion() const noexcept override { return kVersion; }
  const char* getPluginNamespace() const noexcept override { return kNamespace; }

  int32_t getNbOutputs() const noexcept override { return kOutputs; }

  int32_t getOutputDataTypes(DataType* outputs, int32_t output_count, const DataType*,
                             int32_t input_count) const noexcept override {
    if (input_count != kInputs || output_count != kOutputs) return report(kWrongInputs);
    std::copy_n(kOutputTypes, kOutputs, outputs);
    return 0;
  }

  int32_t getOutputShapes(const DimsExprs* inputs, int32_t input_count, const DimsExprs*, int32_t, DimsExprs* outputs,
                          int32_t output_count, IExprBuilder& builder) noexcept override {
    if (input_count != kInputs || output_count != kOutputs || inputs[kScores].nbDims != 3) return report(kWrongInputs);
    const IDimensionExpr *batch = inputs[kScores].d[0], *rows = builder.constant(fields_.rule().max_detections);
    outputs[kCounts] = {2, {batch, builder.constant(1)}};
    outputs[kKeptBoxes] = {3, {batch, rows, builder.constant(4)}};
    outputs[kKeptScores] = outputs[kKeptClasses] = {2, {batch, rows}};
    return 0;
  }

  // No FP16: it steps by a whole pixel above 1,024, and the area of a 256 px box overflows it.
  bool supportsFormatCombination(int32_t position, const DynamicPluginTensorDesc* tensors, int32_t input_count,
                                 int32_t output_count) noexcept override {
    if (input_count != kInputs || output_count != kOutputs) return false;
    const DataType wanted = position < kInputs ? DataType::kFLOAT : kOutputTypes[position - kInputs];
    return tensors[position].desc.format == TensorFormat::kLINEAR && tensors[position].desc.type == wanted;
  }

  // `desc.dims` may hold wildcards here, so the profile's bounds are checked. onShapeChange checks the real shapes.
  int32_t configurePlugin(const DynamicPluginTensorDesc* inputs, int32_t input_count, const DynamicPluginTensorDesc*,
                          int32_t) noexcept override {
    return report(input_count == kInputs ? check_bounds(inputs[kBoxes].max, inputs[kScores].max) : kWrongInputs);
  }

  size_t getWorkspaceSize(const DynamicPluginTensorDesc* inputs, int32_t, const DynamicPluginTensorDesc*,
                          int32_t) const noexcept override {
    const Dims& largest = inputs[kScores].max;
    return rsedge_cuda_workspace_bytes(int32_t(largest.d[0]), int32_t(largest.d[1]));
  }

  int32_t onShapeChange(const PluginTensorDesc* inputs, int32_t input_count, const PluginTensorDesc*,
                        int32_t) noexcept override {
    return report(input_count == kInputs ? check_shapes(inputs[kBoxes].dims, inputs[kScores].dims) : kWrongInputs);
  }

  int32_t enqueue(const PluginTensorDesc* shapes, const PluginTensorDesc*, const void* const* inputs,
                  void* const* outputs, void* workspace, cudaStream_t stream) noexcept override {
    if (bypassed) return 0;
    rsedge_predictions in = {};
    in.boxes = static_cast<const float*>(inputs[kBoxes]);
    in.scores = static_cast<const float*>(inputs[kScores]);
    in.pictures = int32_t(shapes[kScores].dims.d[0]);
    in.view_count = 1;
    in.boxes_per_view = int32_t(shapes[kScores].dims.d[1]);
    in.classes = int32_t(shapes[kScores].dims.d[2]);
    rsedge_detections out = {};
    out.counts = static_cast<int32_t*>(outputs[kCounts]);
    out.boxes = static_cast<float*>(outputs[kKeptBoxes]);
    out.scores = static_cast<float*>(outputs[kKeptScores]);
    out.class_ids = static_cast<int32_t*>(outputs[kKeptClasses]);
    const size_t workspace_bytes = rsedge_cuda_workspace_bytes(in.pictures, in.boxes_per_view);
    return report(rsedge_cuda_select(&in, &fields_.rule(), &out, workspace, workspace_bytes, stream));
  }

  IPluginV3* attachToContext(IPluginResourceContext*) noexcept override { return clone(); }

  const PluginFieldCollection* getFieldsToSerialize() noexcept override { return fields_.collection(); }

 private:
  const Fields fields_;
};

class Creator final : public IPluginCreatorV3One {
 public:
  // The same fields serve both phases.
  IPluginV3* createPlugin(const char*, const PluginFieldCollection* given, TensorRTPhase) noexcept override {
    Fields fields;
    for (int32_t i = 0; given && i < given->nbFields; ++i) {
      if (fields.set(given->fields[i])) continue;
      report(
          "the fields are score_threshold, sigma and iou_threshold (one FLOAT32 each), "
          "and max_output_boxes, method, overlap and class_agnostic (one INT32 each)");
      return nullptr;
    }
    return report(check_rule(fields.rule())) ? nullptr : new (std::nothrow) SoftNms(fields.rule());
  }

  const PluginFieldCollection* getFieldNames() noexcept override { return defaults_.collection(); }
  const char* getPluginName() const noexcept override { return kName; }
  const char* getPluginVersion() const noexcept override { return kVersion; }
  const char* getPluginNamespace() const noexcept override { return kNamespace; }

 private:
  const Fields defaults_;
};

}  // namespace
}  // namespace rsedge

// While it is on, engines that this thread enqueues skip the plugin, and leave its outputs unwritten. It is for a
// caller that runs NMS itself on the raw outputs, with other settings or over several tiles.
extern "C" RSEDGE_API void rsedge_plugin_bypass(int32_t on) { rsedge::bypassed = on != 0; }

// The two entry points that IPluginRegistry::loadLibrary looks for.
extern "C" RSEDGE_API nvinfer1::IPluginCreatorInterface* const* getCreators(int32_t& count) {
  static rsedge::Creator creator;
  static nvinfer1::IPluginCreatorInterface* const creators[] = {&creator};
  count = 1;
  return creators;
}

// TensorRT 11 gave ILoggerFinder a base class, which moved findLogger in its table. Calling it would tie this library
// to the major version whose headers built it.
extern "C" RSEDGE_API void setLoggerFinder(nvinfer1::ILoggerFinder*) {}

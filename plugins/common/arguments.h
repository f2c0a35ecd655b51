// What the C interface refuses. Each check returns nullptr, or what is wrong.
#pragma once

#include "geometry.h"
#include "rsedge.h"

namespace rsedge {

inline const char* check_rule(const rsedge_suppression& rule) {
  if (rule.method < RSEDGE_SOFT || rule.method > RSEDGE_NONE) return "method must be soft, hard or none";
  if (rule.overlap < RSEDGE_SIOU || rule.overlap > RSEDGE_IOU) return "overlap must be siou or iou";
  if (!(rule.min_score >= 0 && is_finite(rule.min_score))) return "min_score must be a finite number, 0 or more";
  if (!(rule.sigma > 0 && is_finite(rule.sigma))) return "sigma must be a finite number above 0";
  if (!(rule.threshold >= 0 && rule.threshold <= 1)) return "the overlap threshold must be from 0 to 1";
  if (rule.class_agnostic != 0 && rule.class_agnostic != 1) return "class_agnostic must be 0 or 1";
  if (rule.max_detections < 1 || rule.max_detections > RSEDGE_MAX_BOXES) {
    return "max_detections must be from 1 to 16,777,216";
  }
  return nullptr;
}

inline const char* check_sizes(int64_t pictures, int64_t boxes, int64_t classes) {
  if (pictures < 0 || pictures > RSEDGE_MAX_BATCH) return "a batch may hold at most 65,535 pictures";
  if (boxes < 0 || boxes > RSEDGE_MAX_BOXES) return "a picture may have at most 16,777,216 boxes; select in parts";
  if (classes < 1 || classes > RSEDGE_MAX_CLASSES) return "scores must have from 1 to 65,536 classes";
  return nullptr;
}

inline const char* check_nms_arguments(const rsedge_predictions* in, const rsedge_suppression* rule,
                                   const rsedge_detections* out) {
  if (!in || !rule || !out) return "predictions, suppression and detections must not be NULL";
  if (in->view_count < 0 || in->boxes_per_view < 0) return "the numbers of views and boxes must not be negative";
  const int64_t boxes = int64_t(in->view_count) * in->boxes_per_view;
  if (const char* problem = check_sizes(in->pictures, boxes, in->classes)) return problem;
  if (in->views && (in->width < 1 || in->height < 1)) return "views need the picture's width and height";
  if (in->pictures && boxes && (!in->boxes || !in->scores)) return "the predictions' boxes and scores must not be NULL";
  if (in->pictures && (!out->counts || !out->boxes || !out->scores || !out->class_ids)) {
    return "the detections' counts, boxes, scores and class_ids must not be NULL";
  }
  return check_rule(*rule);
}

}  // namespace rsedge

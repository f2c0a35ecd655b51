// How a prediction becomes a candidate and a kept candidate a row of output, for the CPU and the GPU.
#pragma once

#include <stddef.h>

#include "geometry.h"
#include "rsedge.h"

namespace rsedge {

struct Candidate {
  Box box;  // in pixels of the picture, not yet clipped
  float score;
  int32_t class_id;
  int32_t index;  // view * boxes_per_view + box
};

RSEDGE_INLINE int32_t boxes_per_picture(const rsedge_predictions& in) { return in.view_count * in.boxes_per_view; }

RSEDGE_INLINE Box to_source(Box box, const rsedge_view& view) {
  const rsedge_window from = view.target, to = view.source;
  const float scale_x = float(to.width) / float(from.width), scale_y = float(to.height) / float(from.height);
  return {(box.x1 - float(from.x)) * scale_x + float(to.x), (box.y1 - float(from.y)) * scale_y + float(to.y),
          (box.x2 - float(from.x)) * scale_x + float(to.x), (box.y2 - float(from.y)) * scale_y + float(to.y)};
}

RSEDGE_INLINE bool is_within_bounds(const rsedge_view& view, Box box) {
  return box.x1 >= view.bounds[0] && box.y1 >= view.bounds[1] && box.x2 <= view.bounds[2] && box.y2 <= view.bounds[3] &&
         larger(box.width(), box.height()) >= view.min_side;
}

RSEDGE_INLINE Box clipped(Box box, const rsedge_predictions& in) {
  const float right = float(in.width), bottom = float(in.height);
  return {clamp(box.x1, 0.0f, right), clamp(box.y1, 0.0f, bottom), clamp(box.x2, 0.0f, right),
          clamp(box.y2, 0.0f, bottom)};
}

// Fills in `found` and returns true if prediction `index` of `picture`, whose best score is high enough, is a
// candidate.
RSEDGE_INLINE bool place_candidate(const rsedge_predictions& in, int32_t picture, int32_t index, float score,
                                   int32_t best_class, Candidate& found) {
  const size_t row = size_t(picture) * boxes_per_picture(in) + index;
  const float* corners = in.boxes + row * 4;
  Box box = {corners[0], corners[1], corners[2], corners[3]};
  if (in.views) {
    const rsedge_view& view = in.views[in.view_count == 1 ? 0 : index / in.boxes_per_view];
    box = to_source(box, view);
    const Box visible = clipped(box, in);  // has no area if the box lies wholly in the grey padding
    if (!is_within_bounds(view, box) || visible.width() <= 0 || visible.height() <= 0) return false;
  }
  found = {box, fabsf(score), in.class_ids ? in.class_ids[row] : best_class, index};  // -0 would rank as negative
  return is_finite(score) && is_finite(box.x1) && is_finite(box.y1) && is_finite(box.x2) && is_finite(box.y2);
}

// The same for any prediction. Of equal scores, the first is the best.
RSEDGE_INLINE bool read_candidate(const rsedge_predictions& in, int32_t picture, int32_t index, float min_score,
                                  Candidate& found) {
  const float* scores = in.scores + (size_t(picture) * boxes_per_picture(in) + index) * in.classes;
  float best = -1.0f;
  int32_t best_class = 0;
  for (int32_t column = 0; column < in.classes; ++column) {
    if (scores[column] > best) best = scores[column], best_class = column;
  }
  return best >= min_score && place_candidate(in, picture, index, best, best_class, found);
}

// `row` counts over all pictures. A value-initialised Candidate gives a row of zeros.
RSEDGE_INLINE void write_detection(const Candidate& kept, const rsedge_predictions& in, const rsedge_detections& out,
                                   size_t row) {
  const Box box = in.views ? clipped(kept.box, in) : kept.box;
  float* corners = out.boxes + row * 4;
  corners[0] = box.x1, corners[1] = box.y1, corners[2] = box.x2, corners[3] = box.y2;
  out.scores[row] = kept.score;
  out.class_ids[row] = kept.class_id;
  if (out.indices) out.indices[row] = kept.index;
}

RSEDGE_INLINE void write_count(int32_t kept, int32_t max_detections, const rsedge_detections& out, int32_t picture) {
  out.counts[picture] = smaller(kept, max_detections);
  if (out.truncated) out.truncated[picture] = kept > max_detections;
}

}  // namespace rsedge

// What keeping one box does to the score of another, for the CPU and the GPU.
//
// Soft-NMS is defined one box at a time, best first. But scores only fall, so a box that outranks all its remaining
// neighbours has its final score already, and can be kept at once, whatever is going on elsewhere.
//
// A product of floats would then depend on the order in which neighbours were kept. So the exponents of the decays are
// summed instead, as integers. Every order gives the same bits, atomic additions on a GPU included.
#pragma once

#include "geometry.h"
#include "rsedge.h"

namespace rsedge {

// A step of the exponent moves a score by at least 8 ulp, more than exp_of_minus can err: decay is monotonic.
constexpr int32_t kPenaltyUnit = 1 << 20;
constexpr int32_t kFullPenalty = 80 * kPenaltyUnit;  // leaves a score of 0
constexpr float kRemoved = -1.0f;                       // the score of a box that has been dropped or kept

RSEDGE_INLINE int32_t penalty_for_overlap(float overlap, const rsedge_suppression& rule) {
  const float exponent = square(larger(overlap, 0.0f)) / rule.sigma;
  const int32_t soft = int32_t(clamp(exponent * kPenaltyUnit, 0.0f, float(kFullPenalty)) + 0.5f);
  const int32_t hard = overlap > rule.threshold ? kFullPenalty : 0;
  return (soft & -int32_t(rule.method == RSEDGE_SOFT)) | (hard & -int32_t(rule.method == RSEDGE_HARD));
}

// Symmetric, and 0 for boxes that do not intersect. Two boxes of one class are neighbours if it is positive.
RSEDGE_INLINE int32_t penalty(Box a, Box b, const rsedge_suppression& rule) {
  return penalty_for_overlap(rule.overlap == RSEDGE_SIOU ? siou(a, b) : iou(a, b), rule);
}

RSEDGE_INLINE float decayed(float first_score, int32_t penalties, const rsedge_suppression& rule) {
  const float score = first_score * exp_of_minus(float(penalties) * (1.0f / kPenaltyUnit));
  const int32_t most_borne = rule.method == RSEDGE_HARD ? 0 : kFullPenalty;  // a score of 0 may reach min_score
  return ((score < rule.min_score) | (penalties > most_borne)) ? kRemoved : score;
}

// Larger for the better box: by score, then by the lower index. Negative for a box that is gone.
RSEDGE_INLINE int64_t rank_of(float score, int32_t index) {
  return int64_t(uint64_t(bits_as<uint32_t>(score)) << 32 | ~uint32_t(index));
}

RSEDGE_INLINE float score_of(int64_t rank) { return bits_as<float>(uint32_t(uint64_t(rank) >> 32)); }

RSEDGE_INLINE int32_t index_of(int64_t rank) { return int32_t(~uint32_t(rank)); }

}  // namespace rsedge

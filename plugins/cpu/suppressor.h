// Soft and hard NMS of one class on the CPU.
#pragma once

#include <vector>

#include "box_tree.h"
#include "candidates.h"
#include "decay.h"

namespace rsedge {

// From each box, climb to ever better intersecting boxes until one outranks all around it. Keep that one, decay those
// around it, and step back. decay.h says why this gives the result of going best first. There is no priority queue,
// and the work stays in one place at a time, so the cost of a box hardly depends on how many others there are.
template <typename Set>
class Suppressor {
 public:
  // Replaces the score of each of `count` candidates with its final one, or kRemoved.
  void run(Candidate* const* candidates, int count, const rsedge_suppression& rule) {
    load(candidates, count);
    for (int start = 0; start < count; ++start) {
      if (ranks_[start] >= 0) path_.push_back(start);
      while (!path_.empty()) {
        const int slot = path_.back();
        if (ranks_[slot] < 0) {
          path_.pop_back();
        } else if (const int best = best_around(slot); best != slot) {
          path_.push_back(best);
        } else {
          candidates[slot]->score = score_of(ranks_[slot]);
          keep(slot, rule);
        }
      }
    }
  }

 private:
  static constexpr int kBatch = Set::kFloats < 8 ? 8 : Set::kFloats;  // a vector, but at least an object's boxes

  void load(Candidate* const* candidates, int count) {
    tree_.build(count, [&](int slot) { return candidates[slot]->box; });
    ranks_.resize(count), first_scores_.resize(count), around_.resize(count + kLanes), scratch_.resize(count + kLanes);
    penalties_.assign(count, 0);
    path_.clear();
    for (int slot = 0; slot < count; ++slot) {
      first_scores_[slot] = candidates[slot]->score;
      ranks_[slot] = rank_of(candidates[slot]->score, candidates[slot]->index);
      candidates[slot]->score = kRemoved;
    }
  }

  // Leaves the other boxes that intersect this one in around_.
  int best_around(int slot) {
    const int found = tree_.search<Set>(tree_.box(slot), around_.data(), scratch_.data());
    int best = slot, others = 0;
    int64_t best_rank = ranks_[slot];
    for (int i = 0; i < found; ++i) {
      const int other = around_[i];
      best = ranks_[other] > best_rank ? other : best;
      best_rank = larger(ranks_[other], best_rank);
      around_[others] = other;
      others += other != slot;
    }
    around_count_ = others;
    return best;
  }

  void keep(int slot, const rsedge_suppression& rule) {
    set_score(slot, kRemoved);
    for (int first = 0; first < around_count_; first += kBatch) {
      decay(tree_.box(slot), &around_[first], smaller(around_count_ - first, kBatch), rule);
    }
  }

  void decay(Box kept, const int* slots, int count, const rsedge_suppression rule) {
    float x1[kBatch], y1[kBatch], x2[kBatch], y2[kBatch], overlaps[kBatch], scores[kBatch];
    int32_t penalties[kBatch];
    for (int i = 0; i < kBatch; ++i) {
      const int slot = slots[smaller(i, count - 1)];
      const Box box = tree_.box(slot);
      x1[i] = box.x1, y1[i] = box.y1, x2[i] = box.x2, y2[i] = box.y2;
      scores[i] = first_scores_[slot], penalties[i] = penalties_[slot];
    }
    if (rule.overlap == RSEDGE_SIOU) {
      for (int i = 0; i < kBatch; ++i) overlaps[i] = siou(kept, {x1[i], y1[i], x2[i], y2[i]});
    } else {
      for (int i = 0; i < kBatch; ++i) overlaps[i] = iou(kept, {x1[i], y1[i], x2[i], y2[i]});
    }
    for (int i = 0; i < kBatch; ++i) {
      penalties[i] = smaller(penalties[i] + penalty_for_overlap(overlaps[i], rule), kFullPenalty);
      scores[i] = decayed(scores[i], penalties[i], rule);
    }
    for (int i = 0; i < count; ++i) {
      penalties_[slots[i]] = penalties[i];
      set_score(slots[i], scores[i]);
    }
  }

  void set_score(int slot, float score) {
    ranks_[slot] = rank_of(score, index_of(ranks_[slot]));
    if (score == kRemoved) tree_.remove(slot);
  }

  BoxTree tree_;
  std::vector<int64_t> ranks_;
  std::vector<float> first_scores_;
  std::vector<int32_t> penalties_;
  std::vector<int> path_, around_, scratch_;
  int around_count_ = 0;
};

}  // namespace rsedge

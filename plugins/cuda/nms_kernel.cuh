// NMS: filter one picture's predictions, suppress the candidates in parallel rounds, and list those kept.
//
// In:      rsedge_predictions. Out: rsedge_detections; every row is written.
// Launch:  one cooperative launch; a block group of blocks to a picture, a warp to a search for neighbours.
// Index:   candidates are sorted along the Z curve, and every 32 get a bounding box. A warp tests 32 of those at a
//          time, then the 32 candidates of each that it hit. No size of box and no pile can overflow anything.
// Bound:   a round costs two barriers across the GPU, and a chain or a pile may yield one box a round. When a round
//          keeps few, one block takes the best boxes one at a time instead, at one __syncthreads each: keep_in_order.
// Numbers: atomics decide where a candidate is stored, but never a result, which has the bits of rsedge_select's.
#pragma once

#include "block_best.cuh"
#include "decay.h"
#include "workspace.cuh"

namespace rsedge {

class NmsKernel {
 public:
  // `starts` is kBuckets + 1 ints of shared memory.
  __device__ NmsKernel(const rsedge_predictions& in, const rsedge_suppression& rule, const rsedge_detections& out,
                       const Workspace& space, int picture, int* starts)
      : in_(in),
        rule_(rule),
        out_(out),
        space_(space),
        picture_(picture),
        starts_(starts),
        blocks_(space.counters->arrivals) {}

  __device__ __forceinline__ void run() {
    filter();
    blocks_.sync();
    count_ = space_.counters->candidates;
    if (!blocks_.shrink_to(count_)) return;
    build_index();
    write(suppress());
  }

 private:
  static constexpr int kNobody = -1;
  static constexpr int kFewWinners = 16;           // about as many as keep_in_order takes in the time of a round
  static constexpr int kInOrderBeforeRetry = 256;  // boxes; the rest may be ripe for parallel rounds again

  __device__ __forceinline__ void filter() {
    Box extent = no_box();
    for (int index = blocks_.thread(); index < boxes_per_picture(in_); index += blocks_.threads()) {
      Candidate found;
      if (!read_candidate(in_, picture_, index, rule_.min_score, found)) continue;
      space_.listed[atomicAdd(&space_.counters->candidates, 1)] = found;
      extent = hull(extent, found.box);
    }
    if (!lanes_where(is_finite(extent.x1))) return;
    extent = warp_hull(extent);
    if (lane() == 0) space_.counters->extent.add(extent);
  }

  __device__ __forceinline__ void build_index() {
    const ZOrder curve(space_.counters->extent.box(), kCellsPerSide);
    for (int i = blocks_.thread(); i < count_; i += blocks_.threads()) {
      space_.places[i] = atomicAdd(&space_.counters->per_cell[curve.cell(space_.listed[i].box)], 1);
      if (i % kWarp == 0) space_.groups[i / kWarp] = {};
    }
    blocks_.sync();

    block_prefix_sums(space_.counters->per_cell, kBuckets, starts_);
    for (int i = blocks_.thread(); i < count_; i += blocks_.threads()) {
      const Candidate candidate = space_.listed[i];
      const int slot = starts_[curve.cell(candidate.box)] + space_.places[i];
      space_.sorted[slot] = candidate;
      space_.ranks[slot] = rank_of(candidate.score, candidate.index);
      space_.penalties[slot] = 0;
      space_.blockers[slot] = slot;
      space_.groups[slot / kWarp].add(candidate.box);
    }
    blocks_.sync();
  }

  // Returns how many boxes were kept. Either kind of round keeps the best remaining box, so an empty one is the last.
  __device__ __forceinline__ int suppress() {
    for (int kept = 0, in_order_until = 0;;) {
      const bool in_order = kept < in_order_until;
      if (!in_order) {
        elect();
      } else if (blockIdx.x == 0) {
        keep_in_order();
      }
      blocks_.sync();
      const int winners = space_.counters->kept - kept;
      if (winners == 0) return kept;
      decay_around(kept, winners);
      blocks_.sync();
      kept += winners;
      if (!in_order && winners < kFewWinners) in_order_until = kept + kInOrderBeforeRetry;
    }
  }

  // Soft-NMS as it is defined, best first, on a window of one box a thread: the best of every blockDim.x-th slot.
  // That is exact while the best in the window outranks all the boxes outside it, since those can only fall.
  // The decays are worked out in registers here, and decay_around applies them again to all the boxes.
  __device__ __forceinline__ void keep_in_order() {
    __shared__ BlockBest contest;
    long long rank = -1, second = -1;
    int slot = 0;
    for (int i = threadIdx.x; i < count_; i += blockDim.x) {
      const long long other = space_.ranks[i];
      second = larger(second, smaller(other, rank));
      if (other > rank) rank = other, slot = i;
    }
    const Candidate own = space_.sorted[slot];
    int penalties = int(smaller(space_.penalties[slot], unsigned(kFullPenalty)));
    const long long best_outside = contest.among(0, second, warp_best_lane(second), own).rank;

    long long kept_rank = -1;
    int best_lane = warp_best_lane(rank);
    for (int step = 1;; ++step) {
      const BlockBest::Entry best = contest.among(step, rank, best_lane, own);
      if (best.rank <= best_outside) break;
      const long long before = rank;
      if (rank == best.rank) {
        kept_rank = rank, rank = -1;
      } else if (rank >= 0 && may_touch(best, own)) {
        penalties = smaller(penalties + penalty(best.box, own.box, rule_), kFullPenalty);
        rank = smaller<long long>(rank, rank_of(decayed(own.score, penalties, rule_), own.index));
      }
      if (lanes_where(rank != before)) best_lane = warp_best_lane(rank);
    }
    if (kept_rank >= 0) keep(slot, kept_rank);
  }

  // Keep every box that outranks all its remaining neighbours. Ranks do not change meanwhile.
  __device__ __forceinline__ void elect() {
    const int warps = blocks_.warps();
    for (int first = blocks_.warp(); first < count_; first += warps * kWarp) {
      const int slot = first + lane() * warps;
      const long long rank = slot < count_ ? space_.ranks[slot] : -1;
      int blocker = slot < count_ ? space_.blockers[slot] : slot;
      // While the neighbour that blocked a box still outranks it, there is no need to search again.
      const bool must_search = rank >= 0 && space_.ranks[blocker] <= rank;
      for (unsigned searches = lanes_where(must_search); searches; searches &= searches - 1) {
        const int found = find_blocker(first + first_lane(searches) * warps);
        if (lane() == first_lane(searches)) blocker = found;
      }
      if (blocker == kNobody) {
        keep(slot, rank);
      } else if (must_search) {
        space_.blockers[slot] = blocker;
      }
    }
  }

  __device__ __forceinline__ int find_blocker(int slot) const {
    const Candidate own = space_.sorted[slot];
    const long long rank = space_.ranks[slot];
    int blocker = kNobody;
    visit_groups(own.box, 0, 1, [&](int first) {
      const int other = smaller(first + lane(), count_ - 1);
      const Candidate rival = space_.sorted[other];
      const bool outranks = space_.ranks[other] > rank;
      const unsigned blocking =
          lanes_where((outranks & may_touch(own, rival)) && penalty(own.box, rival.box, rule_) > 0);
      if (blocking) blocker = first + first_lane(blocking);
      return !blocking;
    });
    return blocker;
  }

  __device__ __forceinline__ void keep(int slot, long long rank) {
    Candidate winner = space_.sorted[slot];
    winner.score = score_of(rank);
    const int place = atomicAdd(&space_.counters->per_score[score_bucket(winner.score)], 1);
    const int i = atomicAdd(&space_.counters->kept, 1);
    space_.listed[i] = winner, space_.places[i] = place, space_.kept_slots[i] = slot;
  }

  // Retire this round's winners and decay the boxes around them. Spare warps share each winner's groups among them,
  // so that one great pile is not left to one warp.
  __device__ __forceinline__ void decay_around(int first_winner, int winners) {
    const int parts = clamp(blocks_.warps() / winners, 1, divide_up(count_, kWarp));
    for (int task = blocks_.warp(); task < winners * parts; task += blocks_.warps()) {
      const int i = first_winner + task / parts, part = task % parts;
      const Candidate winner = space_.listed[i];
      const int own_slot = space_.kept_slots[i];
      if (part == 0 && lane() == 0) atomicMin(&space_.ranks[own_slot], (long long)rank_of(kRemoved, winner.index));
      visit_groups(winner.box, part, parts, [&](int first) {
        const int slot = first + lane();
        if (slot < count_ && slot != own_slot) decay(winner, slot);
        return true;
      });
    }
  }

  // The lowest score wins, and that is the one from the full sum. A sum that wraps round passed kFullPenalty first.
  __device__ __forceinline__ void decay(const Candidate& winner, int slot) {
    const Candidate other = space_.sorted[slot];
    const unsigned added = may_touch(winner, other) ? penalty(winner.box, other.box, rule_) : 0;
    if (added == 0) return;
    const unsigned sum = smaller(atomicAdd(&space_.penalties[slot], added) + added, unsigned(kFullPenalty));
    atomicMin(&space_.ranks[slot], (long long)rank_of(decayed(other.score, int(sum), rule_), other.index));
  }

  // The whole warp calls visit(first slot) for each group that intersects `box`, until that returns false.
  // Only groups part, part + parts, part + 2 * parts and so on are looked at.
  template <typename Visit>
  __device__ __forceinline__ void visit_groups(Box box, int part, int parts, Visit visit) const {
    const int groups = rule_.method == RSEDGE_NONE ? 0 : divide_up(count_, kWarp);
    for (int first = part; first < groups; first += parts * kWarp) {
      const int group = first + lane() * parts;
      unsigned hits = lanes_where(group < groups && intersects(box, space_.groups[group].box()));
      for (; hits; hits &= hits - 1) {
        if (!visit((first + first_lane(hits) * parts) * kWarp)) return;
      }
    }
  }

  // Sort the kept boxes into buckets by score; a box's row is then its bucket's first, plus the better ones in there.
  __device__ __forceinline__ void write(int kept) {
    const size_t first_row = size_t(picture_) * rule_.max_detections;
    block_prefix_sums(space_.counters->per_score, kBuckets, starts_);
    for (int i = blocks_.thread(); i < kept; i += blocks_.threads()) {
      const Candidate winner = space_.listed[i];
      space_.sorted[starts_[score_bucket(winner.score)] + space_.places[i]] = winner;
    }
    blocks_.sync();

    for (int slot = blocks_.warp(); slot < kept; slot += blocks_.warps()) {
      const Candidate own = space_.sorted[slot];
      const int bucket = score_bucket(own.score), end = starts_[bucket + 1];
      int row = starts_[bucket];
      for (int first = row; first < end && row < rule_.max_detections; first += kWarp) {
        const Candidate& rival = space_.sorted[smaller(first + lane(), end - 1)];
        const bool outranks = rank_of(rival.score, rival.index) > rank_of(own.score, own.index);
        row += __popc(lanes_where(outranks && first + lane() < end));
      }
      if (lane() == 0 && row < rule_.max_detections) write_detection(own, in_, out_, first_row + row);
    }
    for (int row = kept + blocks_.thread(); row < rule_.max_detections; row += blocks_.threads()) {
      write_detection(Candidate{}, in_, out_, first_row + row);
    }
    if (blocks_.thread() == 0) write_count(kept, rule_.max_detections, out_, picture_);
  }

  template <typename Winner>
  __device__ bool may_touch(const Winner& a, const Candidate& b) const {
    return ((a.class_id == b.class_id) | (rule_.class_agnostic != 0)) & intersects(a.box, b.box);
  }

  // 256 buckets to each halving of the score, from 1 down.
  __device__ static int score_bucket(float score) {
    return clamp((bits_as<int>(1.0f) - bits_as<int>(score)) >> 15, 0, kBuckets - 1);
  }

  const rsedge_predictions& in_;
  const rsedge_suppression& rule_;
  const rsedge_detections& out_;
  const Workspace space_;
  const int picture_;
  int* const starts_;
  BlockGroup blocks_;
  int count_ = 0;
};

}  // namespace rsedge

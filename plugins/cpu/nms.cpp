// rsedge_select: from predictions to detections on the CPU.
#include <new>
#include <vector>

#include "arguments.h"
#include "instructions.h"
#include "suppressor.h"

namespace rsedge {
namespace {

constexpr int kChunk = 4096;                  // scores, which stay in the first-level cache
constexpr int kCellsPerSide = 1 << 12;          // 24 bits of Z order, which take three passes to sort
constexpr size_t kBoxesWorthHolding = 1 << 17;  // a thread keeps its buffers between calls, unless they grew past this

template <typename Set>
class Nms {
 public:
  void run(const rsedge_predictions& in, int picture, const rsedge_suppression& rule, const rsedge_detections& out) {
    filter(in, picture, rule.min_score);
    if (rule.method != RSEDGE_NONE) suppress(rule);
    write(in, picture, rule.max_detections, out);
  }

  size_t capacity() const { return candidates_.capacity(); }

 private:
  // Most scores are low, so they are skimmed as one flat array, and only a high one has its box looked at. Skimming a
  // chunk first and looking afterwards keeps both loops free of branches that the processor cannot predict.
  void filter(const rsedge_predictions in, int picture, float min_score) {
    candidates_.clear();
    const size_t classes = in.classes, total = boxes_per_picture(in) * classes;
    const float* scores = in.scores + picture * total;
    size_t index = 0, row_end = 0, best = 0;  // the box of the latest high score, and the best of its scores so far
    const auto place = [&] {
      const int32_t best_class = int32_t(best + classes - row_end);
      if (!place_candidate(in, picture, int32_t(index), scores[best], best_class, candidates_.emplace_back())) {
        candidates_.pop_back();
      }
    };
    const auto look_at = [&](size_t high) {
      if (high < row_end) return void(best = scores[high] > scores[best] ? high : best);
      if (row_end) place();
      index = high / classes, row_end = (index + 1) * classes, best = high;
    };

    size_t at = 0;
    while (at + kLanes <= total) {
      const size_t start = at;
      int highs[kChunk], count = 0;
      for (; at - start < kChunk && at + kLanes <= total; at += kLanes) {
        const uint32_t mask = lanes_where<Set>([&](int lane) { return scores[at + lane] >= min_score; });
        count += list_lanes(Set(), mask, int(at - start), highs + count);
      }
      for (int i = 0; i < count; ++i) look_at(start + highs[i]);
    }
    for (; at < total; ++at) {
      if (scores[at] >= min_score) look_at(at);
    }
    if (row_end) place();
  }

  void suppress(const rsedge_suppression& rule) {
    const size_t count = candidates_.size();
    order_.resize(count), keyed_.resize(count);
    Box extent = no_box();
    for (const Candidate& candidate : candidates_) extent = hull(extent, candidate.box);
    const ZOrder curve(extent, kCellsPerSide);
    for (size_t i = 0; i < count; ++i) keyed_[i] = {curve.cell(candidates_[i].box), uint32_t(i)};
    sort_keyed();
    if (rule.class_agnostic) {
      if (count) suppressor_.run(order_.data(), int(count), rule);
      return;
    }
    sort_by([](const Candidate& candidate) { return uint32_t(candidate.class_id); });
    for (size_t first = 0, end = 0; first < order_.size(); first = end) {
      while (end < order_.size() && order_[end]->class_id == order_[first]->class_id) ++end;
      suppressor_.run(&order_[first], int(end - first), rule);
    }
  }

  void write(const rsedge_predictions& in, int picture, int max_detections, const rsedge_detections& out) {
    order_.clear();
    for (Candidate& candidate : candidates_) {
      if (candidate.score != kRemoved) order_.push_back(&candidate);
    }
    sort_by([](const Candidate& candidate) { return ~bits_as<uint32_t>(candidate.score); });
    const int kept = int(order_.size());
    const size_t first_row = size_t(picture) * max_detections;
    for (int row = 0; row < max_detections; ++row) {
      write_detection(row < kept ? *order_[row] : Candidate{}, in, out, first_row + row);
    }
    write_count(kept, max_detections, out, picture);
  }

  template <typename Key>
  void sort_by(Key key_of) {
    keyed_.resize(order_.size());
    for (size_t i = 0; i < order_.size(); ++i)
      keyed_[i] = {key_of(*order_[i]), uint32_t(order_[i] - candidates_.data())};
    sort_keyed();
  }

  // A stable radix sort from keyed_ to order_, which skips the bytes that all keys share.
  void sort_keyed() {
    const size_t count = keyed_.size();
    spare_.resize(count);
    uint32_t differing = 0;
    for (const Keyed& item : keyed_) differing |= item.key ^ keyed_[0].key;
    for (int shift = 0; shift < 32; shift += 8) {
      if (!(differing >> shift & 255)) continue;
      uint32_t next[257] = {};
      for (const Keyed& item : keyed_) ++next[(item.key >> shift & 255) + 1];
      for (int digit = 0; digit < 256; ++digit) next[digit + 1] += next[digit];
      for (const Keyed& item : keyed_) spare_[next[item.key >> shift & 255]++] = item;
      keyed_.swap(spare_);
    }
    for (size_t i = 0; i < count; ++i) order_[i] = &candidates_[keyed_[i].position];
  }

  struct Keyed {
    uint32_t key, position;
  };

  std::vector<Candidate> candidates_;  // in input order
  std::vector<Candidate*> order_;
  std::vector<Keyed> keyed_, spare_;
  Suppressor<Set> suppressor_;
};

template <typename Set>
void run_nms(const rsedge_predictions& in, const rsedge_suppression& rule, const rsedge_detections& out) {
  static thread_local Nms<Set> this_threads;
  Nms<Set> nms = std::move(this_threads);  // so that an exception frees the buffers
  for (int picture = 0; picture < in.pictures; ++picture) nms.run(in, picture, rule, out);
  if (nms.capacity() <= kBoxesWorthHolding) this_threads = std::move(nms);
}

}  // namespace
}  // namespace rsedge

const char* rsedge_select(const rsedge_predictions* in, const rsedge_suppression* rule, const rsedge_detections* out) {
  using namespace rsedge;
  if (const char* problem = check_nms_arguments(in, rule, out)) return problem;
  try {
    with_widest_vectors([&](auto set) { run_nms<decltype(set)>(*in, *rule, *out); });
  } catch (const std::bad_alloc&) {
    return "there is not enough memory for this many candidates; raise min_score";
  }
  return nullptr;
}

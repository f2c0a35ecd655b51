// Scaling a plane on the CPU a row at a time, so that all but the plane itself stays in the first-level cache.
#pragma once

#include <vector>

#include "tap_group.h"

namespace rsedge {

template <typename Set>
class Scaler {
 public:
  // The first `channels` bytes of each pixel, 1 or 3, are scaled, to `width` by `height` packed pixels.
  Scaler(Plane plane, int channels, int width, int height)
      : plane_(plane),
        height_(height),
        samples_(width * channels),
        row_bytes_((plane.width - 1) * plane.step + channels),
        unchanged_(plane.width == width && plane.height == height && plane.step == channels),
        halved_(plane.width == 2 * width && plane.height == 2 * height && plane.step == channels) {
    scaled_.resize(halved_ ? 2 * samples_ : samples_);
    if (unchanged_ || halved_) return;
    plan(channels, width);
    for (Blended& blended : held_) blended.samples.resize(samples_ + Group::kSamples);
  }

  // Valid until the next call.
  const uint8_t* row(int y) {
    prefetch(y + kRowsAhead);
    if (unchanged_) return plane_.row(y);
    if (halved_) return halved_row(y);
    const Taps ys = taps(y, plane_.height, height_);
    const int16_t* __restrict top = blended_across(ys.before);
    const int16_t* __restrict low = ys.after_weight ? blended_across(ys.after) : top;
    uint8_t* __restrict scaled = scaled_.data();
    const int16_t top_weight = int16_t(ys.before_weight), low_weight = int16_t(ys.after_weight);
    for (int i = 0, count = samples_; i < count; ++i) scaled[i] = blend_down(top[i], low[i], top_weight, low_weight);
    return scaled;
  }

 private:
  using Group = TapGroup<Set>;
  static constexpr int kRowsAhead = 2, kCacheLine = 64;

  struct Blended {
    int y = -1;
    std::vector<int16_t> samples;
  };

  // Fills each group with as many samples as fit: fewer, the more the plane shrinks.
  void plan(int channels, int width) {
    const int last_start = larger(row_bytes_ - Group::kBytes, 0);
    for (int x = 0, sample = 0; x < width; ++x) {
      const Taps xs = taps(x, plane_.width, width);
      const int before = xs.before * plane_.step, after = xs.after_weight ? xs.after * plane_.step : before;
      for (int channel = 0; channel < channels; ++channel, ++sample) {
        if (groups_.empty() || sample - groups_.back().first_sample == Group::kSamples ||
            after + channel - groups_.back().first_byte >= Group::kBytes) {
          groups_.push_back({{}, {}, smaller(before, last_start), sample});
        }
        Group& group = groups_.back();
        const int pair = 2 * (sample - group.first_sample);
        group.picks[pair] = uint16_t(Group::kZeroAbove | (before + channel - group.first_byte));
        group.picks[pair + 1] = uint16_t(Group::kZeroAbove | (after + channel - group.first_byte));
        group.weights[pair] = int16_t(xs.before_weight), group.weights[pair + 1] = int16_t(xs.after_weight);
      }
    }
  }

  // A decoded frame has seldom stayed in the cache, and the processor does not foresee the jumps from row to row.
  void prefetch(int y) {
    const Taps ys = taps(y, plane_.height, height_);
    const int last = ys.after_weight ? ys.after : ys.before;
    for (unfetched_ = larger(unfetched_, ys.before); unfetched_ <= last; ++unfetched_) {
      for (int at = 0; at < row_bytes_; at += kCacheLine) __builtin_prefetch(plane_.row(unfetched_) + at);
    }
  }

  // As from 720p to 360. The blend is then a plain mean, which the compiler vectorises.
  const uint8_t* halved_row(int y) {
    const uint8_t* __restrict top = plane_.row(2 * y), * __restrict low = plane_.row(2 * y + 1);
    uint8_t* __restrict scaled = scaled_.data();
    const auto mean = [&](int a, int b) { return uint8_t((top[a] + top[b] + low[a] + low[b] + 2) >> 2); };
    const int samples = samples_;
    if (plane_.step == 1) {
      for (int i = 0; i < samples; ++i) scaled[i] = mean(2 * i, 2 * i + 1);
      return scaled;
    }
    // Means at every pixel, and then every other one moved up, are quicker than picking the pixels first.
    for (int i = 0; i < 2 * samples - 3; ++i) scaled[i] = mean(i, i + 3);
    for (int i = 3; i < samples; i += 3) memmove(scaled + i, scaled + 2 * i, 4);
    return scaled;
  }

  // Two neighbouring rows are held, as the next scaled row often needs one of them again.
  const int16_t* blended_across(int y) {
    Blended& blended = held_[y % 2];
    int16_t* samples = blended.samples.data();
    if (blended.y == y) return samples;
    blended.y = y;
    const uint8_t* bytes = plane_.row(y);
    if (row_bytes_ < Group::kBytes) bytes = static_cast<uint8_t*>(memcpy(short_row_, bytes, row_bytes_));
    for (const Group& group : groups_) blend(group, bytes + group.first_byte, samples + group.first_sample);
    return samples;
  }

  const Plane plane_;
  const int height_, samples_, row_bytes_;
  const bool unchanged_, halved_;
  int unfetched_ = 0;
  std::vector<Group> groups_;
  Blended held_[2];
  std::vector<uint8_t> scaled_;
  uint8_t short_row_[Group::kBytes] = {};
};

}  // namespace rsedge

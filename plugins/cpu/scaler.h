// Scaling a plane on the CPU a row at a time, so that all but the plane itself stays in the first-level cache.
#pragma once

#include <vector>

#include "tap_group.h"
#include "whole_factors.h"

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
        unchanged_(plane.width == width && plane.height == height),
        halved_(plane.width == 2 * width && plane.height == 2 * height && plane.step == channels),
        doubled_(2 * plane.width == width && channels == 1) {
    scaled_.resize(halved_ ? 2 * samples_ : samples_);
    if (unchanged_ || halved_) return;
    if (!doubled_) plan(channels, width);
    for (Blended& blended : held_) blended.samples.resize(samples_ + Group::kSamples);
  }

  // Valid until the next call.
  const uint8_t* row(int y) {
    if (unchanged_) return plane_.step == 2 ? every_other_byte(y) : plane_.row(y);
    if (halved_) return halved_row(y);
    const Taps ys = taps_down(y), ahead = taps_down(y + kRowsAhead);
    const int16_t* top = blended_across(ys.before, ahead.before);
    const int16_t* low = ys.after_weight ? blended_across(ys.after, ahead.after) : top;
    blend_rows(Set(), top, low, ys, samples_, scaled_.data());
    return scaled_.data();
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

  Taps taps_down(int y) const {
    return height_ == 2 * plane_.height ? doubling_taps(y, plane_.height) : taps(y, plane_.height, height_);
  }

  // NV12's U or V.
  const uint8_t* every_other_byte(int y) {
    const uint8_t* __restrict bytes = plane_.row(y);
    uint8_t* __restrict picked = scaled_.data();
    for (int i = 0, count = samples_; i < count; ++i) picked[i] = bytes[2 * i];
    return picked;
  }

  const uint8_t* halved_row(int y) {
    for (int next = 2 * y + 2; next < smaller(2 * y + 4, plane_.height); ++next) {
      for (int at = 0; at < row_bytes_; at += kCacheLine) __builtin_prefetch(plane_.row(next) + at);
    }
    const uint8_t *top = plane_.row(2 * y), *low = plane_.row(2 * y + 1);
    plane_.step == 1 ? halve_plane(top, low, samples_, scaled_.data())
                     : halve_bgr(Set(), top, low, samples_, scaled_.data());
    return scaled_.data();
  }

  // Two neighbouring rows are held, as the next scaled row often needs one of them again. Row `ahead` is fetched
  // meanwhile: a decoded frame has seldom stayed in the cache, and the processor does not foresee the jumps.
  const int16_t* blended_across(int y, int ahead) {
    Blended& blended = held_[y % 2];
    int16_t* samples = blended.samples.data();
    if (blended.y == y) return samples;
    blended.y = y;
    const uint8_t* bytes = plane_.row(y);
    if (doubled_) {
      plane_.step == 1 ? double_across<1>(bytes, plane_.width, samples)
                       : double_across<2>(bytes, plane_.width, samples);
      return samples;
    }
    if (row_bytes_ < Group::kBytes) bytes = static_cast<uint8_t*>(memcpy(short_row_, bytes, row_bytes_));
    const uint8_t* later = plane_.row(ahead);
    for (const Group& group : groups_) {
      __builtin_prefetch(later + group.first_byte);
      blend(group, bytes + group.first_byte, samples + group.first_sample);
    }
    return samples;
  }

  const Plane plane_;
  const int height_, samples_, row_bytes_;
  const bool unchanged_, halved_, doubled_;
  std::vector<Group> groups_;
  Blended held_[2];
  std::vector<uint8_t> scaled_;
  uint8_t short_row_[Group::kBytes] = {};
};

}  // namespace rsedge

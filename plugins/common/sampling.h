// Bilinear scaling and colour conversion, for the CPU and the GPU.
//
// The arithmetic is in integers, with the roundings of cv2.resize, so every processor gives the same pixels.
#pragma once

#include <stddef.h>

#include "geometry.h"
#include "rsedge.h"

namespace rsedge {

constexpr int kPadGrey = 114;

// The two pixels that a sample lies between along one axis, and their weights out of 2048.
struct Taps {
  int before, after, before_weight, after_weight;
};

// For pixel `at`, where `from` pixels are scaled to `to`. Pixel centres line up.
RSEDGE_INLINE Taps taps(int at, int from, int to) {
  // (centre * from - to / 2) / to, with what each step rounds off put back at the end. Plain floats are too coarse for
  // a 4K frame, and doubles are slow on a Jetson.
  const float centre = float(at) + 0.5f, old_side = float(from), new_side = float(to);
  const float product = centre * old_side, shifted = product - 0.5f * new_side, quotient = shifted / new_side;
  const float lost = fmaf(centre, old_side, -product) + ((product - shifted) - 0.5f * new_side);
  const float position = quotient + (fmaf(-quotient, new_side, shifted) + lost) / new_side;
  const float whole = floorf(position), fraction = position - whole;
  return {clamp(int(whole), 0, from - 1), clamp(int(whole) + 1, 0, from - 1), int(rintf((1.0f - fraction) * 2048)),
          int(rintf(fraction * 2048))};
}

constexpr int kAcrossShift = 4;  // leaves 128ths of a level, which fit 16 bits

RSEDGE_INLINE int16_t blend_across(int left, int right, int left_weight, int right_weight) {
  return int16_t((left * left_weight + right * right_weight) >> kAcrossShift);
}

// Of two results of blend_across. Every step is cut to 16 bits, so that the CPU's vectors hold twice as many.
RSEDGE_INLINE uint8_t blend_down(int16_t top, int16_t low, int16_t top_weight, int16_t low_weight) {
  return uint8_t(int16_t(int16_t((top * top_weight) >> 16) + int16_t((low * low_weight) >> 16) + 2) >> 2);
}

constexpr int kMixBits = 10;

// One of blue, green and red as a sum of Y, U and V, in 1024ths.
struct Mix {
  int y, u, v, offset;

  RSEDGE_INLINE int level(int luma, int blue_chroma, int red_chroma) const {
    return clamp((y * luma + u * blue_chroma + v * red_chroma + offset) >> kMixBits, 0, 255);
  }
};

struct ColourSpace {
  Mix blue, green, red;
};

RSEDGE_INLINE constexpr int in_1024ths(double value) { return int(value * 1024 + (value < 0 ? -0.5 : 0.5)); }

RSEDGE_INLINE constexpr Mix mix(double u, double v, bool full_range) {
  const double luma = full_range ? 1 : 255.0 / 219, chroma = full_range ? 1 : 255.0 / 224, black = full_range ? 0 : 16;
  return {in_1024ths(luma), in_1024ths(u * chroma), in_1024ths(v * chroma),
          in_1024ths(0.5 - black * luma - 128 * (u + v) * chroma)};
}

RSEDGE_INLINE constexpr ColourSpace colour_space(bool bt709, bool full_range) {
  const double red = bt709 ? 0.2126 : 0.299, blue = bt709 ? 0.0722 : 0.114, green = 1 - red - blue;
  return {mix(2 * (1 - blue), 0, full_range),
          mix(-2 * blue * (1 - blue) / green, -2 * red * (1 - red) / green, full_range),
          mix(0, 2 * (1 - red), full_range)};
}

RSEDGE_INLINE ColourSpace colour_space_of(const rsedge_picture& picture) {
  constexpr ColourSpace limited_601 = colour_space(false, false), full_601 = colour_space(false, true);
  constexpr ColourSpace limited_709 = colour_space(true, false), full_709 = colour_space(true, true);
  if (picture.bt709) return picture.full_range ? ColourSpace(full_709) : ColourSpace(limited_709);
  return picture.full_range ? ColourSpace(full_601) : ColourSpace(limited_601);
}

// One channel of a picture, or for BGR all three.
struct Plane {
  const uint8_t* pixels;
  int pitch, step;  // bytes from one row to the next, and from one pixel to the next
  int width, height;

  RSEDGE_INLINE const uint8_t* row(int y) const { return pixels + ptrdiff_t(y) * pitch; }
};

struct YuvPlanes {
  Plane y, u, v;
};

RSEDGE_INLINE YuvPlanes planes_of(const rsedge_picture& picture) {
  const bool nv12 = picture.format == RSEDGE_NV12;
  const int step = nv12 ? 2 : 1, width = (picture.width + 1) / 2, height = (picture.height + 1) / 2;
  return {{picture.planes[0], picture.pitches[0], 1, picture.width, picture.height},
          {picture.planes[1], picture.pitches[1], step, width, height},
          {nv12 ? picture.planes[1] + 1 : picture.planes[2], nv12 ? picture.pitches[1] : picture.pitches[2], step,
           width, height}};
}

}  // namespace rsedge

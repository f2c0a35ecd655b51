// Rows that are scaled by exactly two. The blend then has fixed weights, and needs no table.
#pragma once

#include "packing.h"
#include "tap_group.h"

namespace rsedge {

// Two rows of one channel to one, as from 720p to 360. The blend is a plain mean, which the compiler vectorises.
inline void halve_plane(const uint8_t* __restrict top, const uint8_t* __restrict low, int samples,
                        uint8_t* __restrict halved) {
  for (int i = 0; i < samples; ++i) {
    halved[i] = uint8_t((top[2 * i] + top[2 * i + 1] + low[2 * i] + low[2 * i + 1] + 2) >> 2);
  }
}

// The same for BGR. `halved` has room for twice the samples.
template <typename Set>
void halve_bgr(Set, const uint8_t* __restrict top, const uint8_t* __restrict low, int samples,
               uint8_t* __restrict halved) {
  // Means at every pixel, and then every other one moved up, are quicker than picking the pixels first.
  for (int i = 0; i < 2 * samples - kBgr; ++i) {
    halved[i] = uint8_t((top[i] + top[i + kBgr] + low[i] + low[i + kBgr] + 2) >> 2);
  }
  for (int i = kBgr; i < samples; i += kBgr) memmove(halved + i, halved + 2 * i, 4);
}

#ifdef __x86_64__
constexpr auto kNeighbours = shuffle([](int i) { return i / kPair * kPair + i % kPair / 2 + i % 2 * kBgr; });
constexpr auto kSixOfEight = shuffle([](int i) { return i + i / kPair * 2; });

// Four pixels at `bytes` give six sums of neighbours in the first half, and four more, 24 bytes on, in the second.
__attribute__((RSEDGE_AVX2)) inline __m256i sums_across(const uint8_t* bytes) {
  const auto at = [=](int offset) { return reinterpret_cast<const __m128i*>(bytes + offset); };
  const __m256i pairs = _mm256_shuffle_epi8(_mm256_loadu2_m128i(at(24), at(0)), in_both_halves<kNeighbours>());
  return _mm256_maddubs_epi16(pairs, _mm256_set1_epi8(1));
}

__attribute__((RSEDGE_AVX2)) inline void halve_bgr(Avx2, const uint8_t* top, const uint8_t* low, int samples,
                                                   uint8_t* halved) {
  int i = 0;
  for (; i + 28 <= samples; i += 24) {
    __m256i means[2];
    for (int part = 0, at = 2 * i; part < 2; ++part, at += 12) {
      means[part] = rounded_quarters(_mm256_add_epi16(sums_across(top + at), sums_across(low + at)));
    }
    const __m256i bytes = _mm256_shuffle_epi8(_mm256_packus_epi16(means[0], means[1]), in_both_halves<kSixOfEight>());
    _mm_storeu_si128(reinterpret_cast<__m128i*>(halved + i), _mm256_castsi256_si128(bytes));
    _mm_storeu_si128(reinterpret_cast<__m128i*>(halved + i + 12), _mm256_extracti128_si256(bytes, 1));
  }
  halve_bgr(Baseline(), top + 2 * i, low + 2 * i, samples - i, halved + i);
}

__attribute__((RSEDGE_AVX512)) inline void halve_bgr(Avx512, const uint8_t* top, const uint8_t* low, int samples,
                                                     uint8_t* halved) {
  halve_bgr(Avx2(), top, low, samples, halved);
}
#endif

constexpr int kFarWeight = 512, kNearWeight = 3 * kFarWeight;

// taps(at, from, 2 * from), without its divisions.
inline Taps doubling_taps(int at, int from) {
  const int after = (at + 1) / 2, before_weight = at % 2 ? kNearWeight : kFarWeight;
  return {clamp(after - 1, 0, from - 1), smaller(after, from - 1), before_weight,
          kFarWeight + kNearWeight - before_weight};
}

inline uint16_t word_at(const uint8_t* bytes) {
  uint16_t word;
  memcpy(&word, bytes, sizeof word);
  return word;
}

// blend_across from `width` pixels of one channel, kStep bytes apart, to twice as many: chroma at its picture's size.
template <int kStep>
void double_across(const uint8_t* __restrict bytes, int width, int16_t* __restrict samples) {
  constexpr int kFar = kFarWeight >> kAcrossShift, kNear = kNearWeight >> kAcrossShift;
  samples[0] = int16_t(bytes[0] * (kFar + kNear));
  const auto between = [&](int first, int count) {
    for (int x = first; x < first + count; ++x) {
      // Loads that skip bytes vectorise badly, so NV12's pixels are cut from little-endian words.
      const int16_t left = kStep == 1 ? bytes[x] : word_at(bytes + 2 * x) & 255;
      const int16_t right = kStep == 1 ? bytes[x + 1] : word_at(bytes + 2 * x + 1) >> 8;
      samples[2 * x + 1] = int16_t(left * kNear + right * kFar);
      samples[2 * x + 2] = int16_t(left * kFar + right * kNear);
    }
  };
  // There is one gap fewer than there are pixels, so the last vector's worth overlaps the one before.
  constexpr int kRun = 64;
  const int gaps = width - 1;
  between(0, gaps < kRun ? gaps : gaps / kRun * kRun);
  if (gaps >= kRun) between(gaps - kRun, kRun);
  samples[2 * width - 1] = int16_t(bytes[kStep * (width - 1)] * (kFar + kNear));
}

}  // namespace rsedge

// From scaled rows to the bytes of a canvas. The vector forms leave the end of a row to the plain ones.
#pragma once

#include <array>

#include "instructions.h"
#include "sampling.h"

namespace rsedge {

constexpr int kBgr = 3, kPair = 2 * kBgr;

template <typename Set>
void to_bgr(Set, const uint8_t* __restrict y, const uint8_t* __restrict u, const uint8_t* __restrict v, int width,
            const ColourSpace colours, uint8_t* __restrict bgr) {
  for (int x = 0; x < width; ++x, bgr += kBgr) {
    bgr[0] = uint8_t(colours.blue.level(y[x], u[x], v[x]));
    bgr[1] = uint8_t(colours.green.level(y[x], u[x], v[x]));
    bgr[2] = uint8_t(colours.red.level(y[x], u[x], v[x]));
  }
}

// Takes two pixels from each row in turn. Whole words are moved, which reads two bytes past the top row.
template <typename Set>
void to_blocks(Set, const uint8_t* __restrict top, const uint8_t* __restrict low, int row_bytes,
               uint8_t* __restrict blocks) {
  for (int at = 0; at < row_bytes; at += kPair, blocks += 2 * kPair) {
    memcpy(blocks, top + at, 8);
    memcpy(blocks + kPair, low + at, kPair);
  }
}

#ifdef __x86_64__
// The table of a byte shuffle, in which byte i of the result is byte source_of(i) of the inputs.
template <typename Source>
constexpr std::array<uint8_t, 64> shuffle(Source source_of) {
  std::array<uint8_t, 64> table = {};
  for (int i = 0; i < 64; ++i) table[i] = uint8_t(source_of(i));
  return table;
}

template <const std::array<uint8_t, 64>& kTable>
__attribute__((RSEDGE_AVX2)) inline __m256i in_both_halves() {
  return _mm256_broadcastsi128_si256(_mm_loadu_si128(reinterpret_cast<const __m128i*>(kTable.data())));
}

// Mix::level before it is clamped, for 16 pixels whose luma is paired with U and with V in bytes. Each factor is split
// into 32s and the rest, so that it fits a byte and each of the two sums fits 16 bits.
template <bool kHasU, bool kHasV>
__attribute__((RSEDGE_AVX2)) inline __m256i levels(Mix mix, __m256i yu, __m256i yv) {
  constexpr int kHalf = kMixBits / 2;
  __m256i sums[2];
  for (const bool high : {false, true}) {
    const auto part = [=](int factor) { return high ? factor >> kHalf : factor & ((1 << kHalf) - 1); };
    const auto pair = [=](int luma, int chroma) { return int16_t(part(chroma) * 256 + part(luma)); };
    __m256i sum = _mm256_set1_epi16(int16_t(part(mix.offset)));
    if (kHasU) sum = _mm256_add_epi16(sum, _mm256_maddubs_epi16(yu, _mm256_set1_epi16(pair(mix.y, mix.u))));
    if (kHasV) sum = _mm256_add_epi16(sum, _mm256_maddubs_epi16(yv, _mm256_set1_epi16(pair(!kHasU * mix.y, mix.v))));
    sums[high] = sum;
  }
  return _mm256_srai_epi16(_mm256_add_epi16(sums[1], _mm256_srai_epi16(sums[0], kHalf)), kHalf);
}

// 16 pixels fill three runs of 16 bytes, and at each place in a run a channel appears in just one of the three.
template <int kChannel>
constexpr auto kPlaces = shuffle([](int i) { return (i + (kChannel + 2 * i) % kBgr * 16) / kBgr; });
template <int kRest>
constexpr auto kEveryThird = shuffle([](int i) { return i % kBgr == kRest ? 255 : 0; });

template <int kChannel>
__attribute__((RSEDGE_AVX2)) inline __m256i in_places(const __m256i* levels) {
  return _mm256_shuffle_epi8(_mm256_packus_epi16(levels[0], levels[1]), in_both_halves<kPlaces<kChannel>>());
}

__attribute__((RSEDGE_AVX2)) inline void to_bgr(Avx2, const uint8_t* y, const uint8_t* u, const uint8_t* v, int width,
                                                const ColourSpace colours, uint8_t* bgr) {
  const auto at = [](const uint8_t* bytes) { return reinterpret_cast<const __m256i*>(bytes); };
  int x = 0;
  for (; x + 32 <= width; x += 32) {
    const __m256i luma = _mm256_loadu_si256(at(y + x));
    const __m256i us = _mm256_loadu_si256(at(u + x)), vs = _mm256_loadu_si256(at(v + x));
    const __m256i yu[] = {_mm256_unpacklo_epi8(luma, us), _mm256_unpackhi_epi8(luma, us)};
    const __m256i yv[] = {_mm256_unpacklo_epi8(luma, vs), _mm256_unpackhi_epi8(luma, vs)};
    __m256i blue[2], green[2], red[2];
    for (int i = 0; i < 2; ++i) {
      blue[i] = levels<true, false>(colours.blue, yu[i], yv[i]);
      green[i] = levels<true, true>(colours.green, yu[i], yv[i]);
      red[i] = levels<false, true>(colours.red, yu[i], yv[i]);
    }
    const __m256i placed[] = {in_places<0>(blue), in_places<1>(green), in_places<2>(red)};
    __m256i runs[kBgr];
    for (int i = 0; i < kBgr; ++i) {
      runs[i] = _mm256_blendv_epi8(placed[i], placed[(i + 1) % kBgr], in_both_halves<kEveryThird<1>>());
      runs[i] = _mm256_blendv_epi8(runs[i], placed[(i + 2) % kBgr], in_both_halves<kEveryThird<2>>());
    }
    __m256i* out = reinterpret_cast<__m256i*>(bgr + kBgr * x);
    _mm256_storeu_si256(out, _mm256_permute2x128_si256(runs[0], runs[1], 0x20));
    _mm256_storeu_si256(out + 1, _mm256_blend_epi32(runs[2], runs[0], 0xf0));
    _mm256_storeu_si256(out + 2, _mm256_permute2x128_si256(runs[1], runs[2], 0x31));
  }
  to_bgr(Baseline(), y + x, u + x, v + x, width - x, colours, bgr + kBgr * x);
}

// Mix::level before it is clamped, for 16 pixels whose luma is paired with U and with V in 16 bits each.
__attribute__((RSEDGE_AVX512)) inline __m512i levels(Mix mix, __m512i yu, __m512i yv) {
  const __m512i with_u = _mm512_madd_epi16(yu, _mm512_set1_epi32(mix.u * 65536 + mix.y));
  const __m512i with_v = _mm512_madd_epi16(yv, _mm512_set1_epi32(mix.v * 65536));
  return _mm512_srai_epi32(_mm512_add_epi32(_mm512_add_epi32(with_u, with_v), _mm512_set1_epi32(mix.offset)), kMixBits);
}

__attribute__((RSEDGE_AVX512)) inline __m512i widened(const uint8_t* bytes) {
  return _mm512_cvtepu8_epi32(_mm_loadu_si128(reinterpret_cast<const __m128i*>(bytes)));
}

__attribute__((RSEDGE_AVX512)) inline void to_bgr(Avx512, const uint8_t* y, const uint8_t* u, const uint8_t* v,
                                                  int width, const ColourSpace colours, uint8_t* bgr) {
  // Packing leaves four blues, four greens and four reds in each quarter of the vector.
  static constexpr auto kOrder = shuffle([](int i) { return i / 12 * 16 + i % kBgr * 4 + i / kBgr % 4; });
  int x = 0;
  for (; x + 16 <= width; x += 16) {
    const __m512i luma = widened(y + x);
    const __m512i yu = luma | _mm512_slli_epi32(widened(u + x), 16), yv = luma | _mm512_slli_epi32(widened(v + x), 16);
    const __m512i blue_green = _mm512_packs_epi32(levels(colours.blue, yu, yv), levels(colours.green, yu, yv));
    const __m512i red = levels(colours.red, yu, yv);
    const __m512i bytes = _mm512_packus_epi16(blue_green, _mm512_packs_epi32(red, red));
    const __m512i pixels = _mm512_permutexvar_epi8(_mm512_loadu_si512(kOrder.data()), bytes);
    _mm512_mask_storeu_epi8(bgr + kBgr * x, (__mmask64(1) << 16 * kBgr) - 1, pixels);
  }
  to_bgr(Baseline(), y + x, u + x, v + x, width - x, colours, bgr + kBgr * x);
}

__attribute__((RSEDGE_AVX512)) inline void to_blocks(Avx512, const uint8_t* top, const uint8_t* low, int row_bytes,
                                                     uint8_t* blocks) {
  static constexpr auto kOrder =
      shuffle([](int i) { return i / kPair % 2 * 64 + i / (2 * kPair) * kPair + i % kPair; });
  int at = 0;
  for (; at + 64 <= row_bytes; at += 5 * kPair) {
    const __m512i upper = _mm512_loadu_si512(top + at), lower = _mm512_loadu_si512(low + at);
    _mm512_storeu_si512(blocks + 2 * at, _mm512_permutex2var_epi8(upper, _mm512_loadu_si512(kOrder.data()), lower));
  }
  to_blocks(Baseline(), top + at, low + at, row_bytes - at, blocks + 2 * at);
}
#endif

}  // namespace rsedge

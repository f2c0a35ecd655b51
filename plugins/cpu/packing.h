// From scaled rows to the bytes of a canvas. The AVX-512 forms leave the end of a row to the plain ones.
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

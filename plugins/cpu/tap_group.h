// blend_across for several samples at once. Compilers cannot vectorise it, since the samples lie at uneven distances.
#pragma once

#include "instructions.h"
#include "sampling.h"

namespace rsedge {

// Some consecutive samples whose pixels all lie within one vector's worth of a row.
template <typename Set>
struct TapGroup {
  static constexpr int kBytes = Set::kShuffledBytes, kSamples = kBytes / 4;
  static constexpr uint16_t kZeroAbove = 0x8000;  // an index past the vector, which a byte shuffle reads as 0

  alignas(kBytes) uint16_t picks[2 * kSamples];  // each sample's two bytes, counted from `first_byte`
  int16_t weights[2 * kSamples];
  int first_byte, first_sample;
};

// Reads kBytes and writes kSamples, however few of them the group has a use for.
inline void blend(const TapGroup<Baseline>& group, const uint8_t* bytes, int16_t* samples) {
#ifdef __aarch64__
  const uint8x16_t picked = vqtbl1q_u8(vld1q_u8(bytes), vreinterpretq_u8_u16(vld1q_u16(group.picks)));
  const int16x8_t pairs = vreinterpretq_s16_u8(picked), weights = vld1q_s16(group.weights);
  const int32x4_t first = vmull_s16(vget_low_s16(pairs), vget_low_s16(weights));
  vst1_s16(samples, vshrn_n_s32(vpaddq_s32(first, vmull_high_s16(pairs, weights)), kAcrossShift));
#else
  for (int i = 0; i < 2 * group.kSamples; i += 2) {
    samples[i / 2] = blend_across(bytes[uint8_t(group.picks[i])], bytes[uint8_t(group.picks[i + 1])],
                                  group.weights[i], group.weights[i + 1]);
  }
#endif
}

#ifdef __x86_64__
__attribute__((RSEDGE_AVX2)) inline void blend(const TapGroup<Avx2>& group, const uint8_t* bytes, int16_t* samples) {
  const auto vector = [](const void* address) { return static_cast<const __m128i*>(address); };
  const __m128i pairs = _mm_shuffle_epi8(_mm_loadu_si128(vector(bytes)), *vector(group.picks));
  const __m128i sums = _mm_srai_epi32(_mm_madd_epi16(pairs, *vector(group.weights)), kAcrossShift);
  _mm_storel_epi64(reinterpret_cast<__m128i*>(samples), _mm_packs_epi32(sums, sums));
}

__attribute__((RSEDGE_AVX512)) inline void blend(const TapGroup<Avx512>& group, const uint8_t* bytes,
                                                 int16_t* samples) {
  constexpr __mmask64 kLowBytes = 0x5555555555555555;
  const __m512i picks = _mm512_load_si512(group.picks), weights = _mm512_load_si512(group.weights);
  const __m512i pairs = _mm512_maskz_permutexvar_epi8(kLowBytes, picks, _mm512_loadu_si512(bytes));
  const __m512i sums = _mm512_srai_epi32(_mm512_madd_epi16(pairs, weights), kAcrossShift);
  _mm256_storeu_si256(reinterpret_cast<__m256i*>(samples), _mm512_cvtepi32_epi16(sums));
}
#endif

}  // namespace rsedge

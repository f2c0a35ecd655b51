// The two blends, for several samples at once. Compilers cannot vectorise the one across, whose samples lie at uneven
// distances.
#pragma once

#include "instructions.h"
#include "sampling.h"

namespace rsedge {

// Some consecutive samples whose pixels all lie within one vector's worth of a row.
template <typename Set>
struct TapGroup {
  static constexpr int kBytes = Set::kShuffledBytes, kSamples = Set::kFloats;
  static constexpr uint16_t kZeroAbove = 0x8000;  // an index past the vector, which a byte shuffle reads as 0

  alignas(4 * kSamples) uint16_t picks[2 * kSamples];  // each sample's two bytes, counted from `first_byte`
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

template <typename Set>
void blend_rows(Set, const int16_t* __restrict top, const int16_t* __restrict low, Taps ys, int samples,
                uint8_t* __restrict scaled) {
  const int16_t top_weight = int16_t(ys.before_weight), low_weight = int16_t(ys.after_weight);
  for (int i = 0; i < samples; ++i) scaled[i] = blend_down(top[i], low[i], top_weight, low_weight);
}

#ifdef __x86_64__
__attribute__((RSEDGE_AVX2)) inline __m256i rounded_quarters(__m256i values) {
  return _mm256_mulhrs_epi16(values, _mm256_set1_epi16(1 << 13));
}

__attribute__((RSEDGE_AVX2)) inline void blend_rows(Avx2, const int16_t* top, const int16_t* low, Taps ys, int samples,
                                                    uint8_t* scaled) {
  const __m256i top_weight = _mm256_set1_epi16(int16_t(ys.before_weight));
  const __m256i low_weight = _mm256_set1_epi16(int16_t(ys.after_weight));
  int i = 0;
  for (; i + 32 <= samples; i += 32) {
    const __m256i *tops = reinterpret_cast<const __m256i*>(top + i), *lows = reinterpret_cast<const __m256i*>(low + i);
    __m256i halves[2];
    for (int half = 0; half < 2; ++half) {
      const __m256i upper = _mm256_mulhi_epi16(_mm256_loadu_si256(tops + half), top_weight);
      const __m256i lower = _mm256_mulhi_epi16(_mm256_loadu_si256(lows + half), low_weight);
      halves[half] = rounded_quarters(_mm256_add_epi16(upper, lower));
    }
    const __m256i bytes = _mm256_permute4x64_epi64(_mm256_packus_epi16(halves[0], halves[1]), 0b11'01'10'00);
    _mm256_storeu_si256(reinterpret_cast<__m256i*>(scaled + i), bytes);
  }
  blend_rows(Baseline(), top + i, low + i, ys, samples - i, scaled + i);
}

__attribute__((RSEDGE_AVX2)) inline void blend(const TapGroup<Avx2>& group, const uint8_t* bytes, int16_t* samples) {
  const auto vector = [](const void* address) { return static_cast<const __m256i*>(address); };
  const __m256i twice = _mm256_broadcastsi128_si256(_mm_loadu_si128(reinterpret_cast<const __m128i*>(bytes)));
  const __m256i pairs = _mm256_shuffle_epi8(twice, *vector(group.picks));
  const __m256i sums = _mm256_srai_epi32(_mm256_madd_epi16(pairs, *vector(group.weights)), kAcrossShift);
  const __m128i packed = _mm_packs_epi32(_mm256_castsi256_si128(sums), _mm256_extracti128_si256(sums, 1));
  _mm_storeu_si128(reinterpret_cast<__m128i*>(samples), packed);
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

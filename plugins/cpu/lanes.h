// Sixteen tests at once, written so that the compiler vectorises them on x86 and on Arm.
#pragma once

#include <cstdint>

#include "instructions.h"

namespace rsedge {

constexpr int kLanes = 16;

// Bit i is set if flags[i], which is 0 or -1.
inline uint32_t to_bits(Baseline, const int32_t* flags) {
  static constexpr uint32_t kBits[kLanes] = {1,   2,   4,    8,    16,   32,   64,    128,
                                             256, 512, 1024, 2048, 4096, 8192, 16384, 32768};
  uint32_t mask = 0;
#pragma GCC unroll 1  // GCC would unroll the loop first, and then fail to vectorise it
  for (int lane = 0; lane < kLanes; ++lane) mask |= kBits[lane] & flags[lane];
  return mask;
}

#ifdef __x86_64__
__attribute__((RSEDGE_AVX2)) inline uint32_t to_bits(Avx2, const int32_t* flags) {
  const __m256i* halves = reinterpret_cast<const __m256i*>(flags);
  return _mm256_movemask_ps(_mm256_castsi256_ps(halves[0])) | _mm256_movemask_ps(_mm256_castsi256_ps(halves[1])) << 8;
}

__attribute__((RSEDGE_AVX512)) inline uint32_t to_bits(Avx512, const int32_t* flags) {
  return _mm512_movepi32_mask(_mm512_load_si512(flags));
}
#endif

// Bit i is set if test(i).
template <typename Set, typename Test>
inline uint32_t lanes_where(Test test) {
  alignas(64) int32_t flags[kLanes];
#pragma GCC unroll 1
  for (int lane = 0; lane < kLanes; ++lane) flags[lane] = -int32_t(test(lane));
  return to_bits(Set(), flags);
}

inline int first_lane(uint32_t mask) { return __builtin_ctz(mask); }

// Writes `first` + i for each bit i of the mask, and returns how many there are. `list` has room for kLanes.
template <typename Set>
inline int list_lanes(Set, uint32_t mask, int first, int* list) {
  int count = 0;
  for (; mask; mask &= mask - 1) list[count++] = first + first_lane(mask);
  return count;
}

#ifdef __x86_64__
__attribute__((RSEDGE_AVX512)) inline int list_lanes(Avx512, uint32_t mask, int first, int* list) {
  const __m512i lanes = _mm512_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
  _mm512_storeu_si512(list, _mm512_maskz_compress_epi32(mask, _mm512_add_epi32(lanes, _mm512_set1_epi32(first))));
  return __builtin_popcount(mask);
}
#endif

}  // namespace rsedge

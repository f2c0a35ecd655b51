// One wheel serves every x86 processor, so hot code is compiled again for each set of instructions that pays.
#pragma once

#include <stdlib.h>
#include <strings.h>

#if defined(__x86_64__)
// GCC 12 warns of the undefined vectors inside its own AVX-512 functions.
#pragma GCC diagnostic push
#ifndef __clang__
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif
#include <immintrin.h>
#pragma GCC diagnostic pop
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

namespace rsedge {

// kShuffledBytes is how far one instruction can move a byte.
struct Baseline {
  static constexpr int kFloats = 4, kShuffledBytes = 16;
  static constexpr const char* kName = "baseline";
};

struct Avx2 {
  static constexpr int kFloats = 8, kShuffledBytes = 16;
  static constexpr const char* kName = "AVX2";
};

struct Avx512 {
  static constexpr int kFloats = 16, kShuffledBytes = 64;
  static constexpr const char* kName = "AVX-512";
};

#ifdef __x86_64__
#define RSEDGE_AVX2 target("avx2,bmi,fma")
#define RSEDGE_AVX512 target("avx2,bmi,fma,avx512f,avx512bw,avx512dq,avx512vl,avx512vbmi")

template <typename Work>
__attribute__((RSEDGE_AVX2, flatten)) void with_avx2(Work work) {
  work(Avx2());
}

template <typename Work>
__attribute__((RSEDGE_AVX512, flatten)) void with_avx512(Work work) {
  work(Avx512());
}

// The variable is OpenVINO's, so that one setting holds all of rsedge to AVX2.
inline bool held_to_avx2() {
  static const char* const cap = getenv("ONEDNN_MAX_CPU_ISA");
  static const bool held = cap && !strncasecmp(cap, "AVX2", 4);
  return held;
}
#endif

template <typename Work>
__attribute__((flatten)) void with_baseline(Work work) {
  work(Baseline());
}

// Calls work(set), with all that it calls compiled for the widest set that this processor has.
template <typename Work>
void with_widest_vectors(Work work) {
#ifdef __x86_64__
  // Every processor with VBMI has the rest of RSEDGE_AVX512, and none of them is slowed much by wide vectors.
  if (__builtin_cpu_supports("avx512vbmi") && !held_to_avx2()) return with_avx512(work);
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi") && __builtin_cpu_supports("fma")) {
    return with_avx2(work);
  }
#endif
  with_baseline(work);
}

}  // namespace rsedge

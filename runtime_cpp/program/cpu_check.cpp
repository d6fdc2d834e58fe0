#include "program/cpu_check.h"

#include <cstdio>
#include <cstdlib>

#if defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>
#endif

// The check itself has to run on any CPU of the family. Turning SSE3 off turns off all later
// vector instructions, but no scalar ones.
#if defined(__x86_64__)
#define MESHC_ANY_CPU gnu::target("no-sse3,no-bmi,no-bmi2,no-lzcnt,no-movbe")
#else
#define MESHC_ANY_CPU
#endif

namespace meshc {
namespace {

[[maybe_unused, MESHC_ANY_CPU]] void require(bool present, const char* instruction_set) {
  if (!present) {
    std::fprintf(stderr,
                 "error: this program was built for another CPU: it uses %s, which this one lacks; "
                 "build it again here, with `cmake -S DIR -B BUILD && cmake --build BUILD`\n",
                 instruction_set);
    std::_Exit(2);
  }
}

#if defined(__x86_64__)

// Expands to 1 for a macro that is defined as 1, and to 0 for one that is not defined.
#define MESHC_SPELLING(macro) #macro
#define MESHC_USES(macro) (MESHC_SPELLING(macro)[0] == '1')
#define MESHC_REQUIRE(macro, name) require(!MESHC_USES(macro) || __builtin_cpu_supports(name), name)

[[MESHC_ANY_CPU]] void require_instruction_sets() {
  __builtin_cpu_init();
  MESHC_REQUIRE(__SSE4_2__, "sse4.2");
  MESHC_REQUIRE(__AVX__, "avx");
  MESHC_REQUIRE(__AVX2__, "avx2");
  MESHC_REQUIRE(__FMA__, "fma");
  MESHC_REQUIRE(__FMA4__, "fma4");
  MESHC_REQUIRE(__BMI2__, "bmi2");
  MESHC_REQUIRE(__GFNI__, "gfni");
  MESHC_REQUIRE(__AVX512F__, "avx512f");
  MESHC_REQUIRE(__AVX512BW__, "avx512bw");
  MESHC_REQUIRE(__AVX512DQ__, "avx512dq");
  MESHC_REQUIRE(__AVX512VL__, "avx512vl");
  MESHC_REQUIRE(__AVX512VBMI__, "avx512vbmi");
  MESHC_REQUIRE(__AVX512VBMI2__, "avx512vbmi2");
  MESHC_REQUIRE(__AVX512VNNI__, "avx512vnni");
  MESHC_REQUIRE(__AVX512BF16__, "avx512bf16");
#if defined(__AVX512FP16__) && !defined(__clang__)
  MESHC_REQUIRE(__AVX512FP16__, "avx512fp16");
#endif
}

#else

void require_instruction_sets() {
#if defined(__ARM_FEATURE_ATOMICS) && defined(HWCAP_ATOMICS)
  require(getauxval(AT_HWCAP) & HWCAP_ATOMICS, "LSE atomics");
#endif
#if defined(__ARM_FEATURE_FP16_VECTOR_ARITHMETIC) && defined(HWCAP_ASIMDHP)
  require(getauxval(AT_HWCAP) & HWCAP_ASIMDHP, "half-precision NEON");
#endif
#if defined(__ARM_FEATURE_SVE) && defined(HWCAP_SVE)
  require(getauxval(AT_HWCAP) & HWCAP_SVE, "SVE");
#endif
#if defined(__ARM_FEATURE_SVE2) && defined(HWCAP2_SVE2)
  require(getauxval(AT_HWCAP2) & HWCAP2_SVE2, "SVE2");
#endif
}

#endif

}  // namespace

[[gnu::constructor(101), MESHC_ANY_CPU]] void require_compatible_cpu() {
  require_instruction_sets();
}

}  // namespace meshc

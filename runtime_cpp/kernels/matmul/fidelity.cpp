#include "kernels/matmul/fidelity.h"

#include <bit>
#include <limits>

#include "base/error.h"
#include "base/simd.h"
#include "base/tile.h"

namespace meshc {
namespace {

// The left operand gives the hidden bit and 6 fraction bits and then 4 more, the right one the
// hidden bit and 4 and then 5 more (Tenstorrent's ISA documentation, SrcASrcB and MVMUL).
constexpr BitRange kLeftHigh{0xFFFE0000};
constexpr BitRange kLeftBoth{0xFFFFE000};
constexpr BitRange kRightHigh{0xFFF80000};
constexpr BitRange kRightBoth{0xFFFFC000};
constexpr ProductTerm kThirdPhase{
    {.upto = kLeftBoth.upto, .without = kLeftHigh.upto, .is_in_first_term = false},
    {.upto = kRightHigh.upto, .is_in_first_term = false}};

constexpr ProductTerm kLoFi[] = {{kLeftHigh, kRightHigh}};
constexpr ProductTerm kHiFi2[] = {{kLeftHigh, kRightBoth}};
constexpr ProductTerm kHiFi3[] = {{kLeftHigh, kRightBoth}, kThirdPhase};
constexpr ProductTerm kHiFi4[] = {{kLeftBoth, kRightBoth}};

}  // namespace

std::span<const ProductTerm> product_terms(MathFidelity fidelity) {
  switch (fidelity) {
    case MathFidelity::LoFi:
      return kLoFi;
    case MathFidelity::HiFi2:
      return kHiFi2;
    case MathFidelity::HiFi3:
      return kHiFi3;
    case MathFidelity::HiFi4:
      return kHiFi4;
    case MathFidelity::Exact:
      return {};
  }
  fail(static_cast<int>(fidelity), " is not a math fidelity");
}

std::uint32_t stored_bits(Encoding encoding) {
  if (encoding.has_blocks()) {
    return encoding.format == DataFormat::Bfp8 ? 0xFFFE0000 : 0xFFE00000;
  }
  return encoding.is_bf16() ? 0xFFFF0000 : ~0U;
}

std::optional<ProductTerm> only_term(MathFidelity fidelity, Encoding left, Encoding right) {
  const std::span terms = product_terms(fidelity);
  if (terms.empty()) {
    return ProductTerm{};
  }
  // The third phase has only the left operand's low bits.
  if (terms.size() > 1 && !kLeftHigh.keeps_all(stored_bits(left))) {
    return std::nullopt;
  }
  const auto needed = [](BitRange range, Encoding encoding) {
    return range.keeps_all(stored_bits(encoding)) ? BitRange{} : range;
  };
  return ProductTerm{needed(terms[0].left, left), needed(terms[0].right, right)};
}

void keep_bits(const float* tile, BitRange range, float* result, int count) {
  const auto upto = std::bit_cast<std::int32_t>(range.upto);
  const auto without = std::bit_cast<std::int32_t>(range.without);
  const Floats infinity(std::numeric_limits<float>::infinity());
  for (int offset = 0; offset < count; offset += kFloatLanes) {
    const Floats values = Floats::load(tile + offset);
    const Floats kept =
        floats_from(bits_of(values) & upto) - floats_from(bits_of(values) & without);
    // A mask could make a NaN infinite.
    const Floats special = range.is_in_first_term ? values : Floats(0);
    select(abs(values) < infinity, kept, special).store(result + offset);
  }
}

}  // namespace meshc

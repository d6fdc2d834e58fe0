#include "ops/matmul/product_method.h"

#include "kernels/matmul/pairs.h"
#include "kernels/matmul/thin.h"

namespace meshc {
namespace {

constexpr std::uint32_t kBitsOfBf16 = 0xFFFF0000;

/// A right tile that meets more rows of tiles than this is better unpacked once.
constexpr Int kMostRowsWidenedOnUse = 8;

Encoding encoding_of(const OpRun& run, std::size_t operand) {
  return run.operands()[operand].storage().encoding();
}

}  // namespace

ProductMethod ProductMethod::on_tiles(OpRun& run, MathFidelity fidelity) {
  const std::optional term = only_term(fidelity, encoding_of(run, 0), encoding_of(run, 1));
  if (!term) {
    return {.terms = product_terms(fidelity)};
  }
  run.unpacking(0).kept = term->left;
  run.unpacking(1).kept = term->right;
  return {};
}

ProductMethod ProductMethod::for_matmul(OpRun& run, MathFidelity fidelity) {
  const ProductMethod usual = on_tiles(run, fidelity);
  if (!usual.terms.empty()) {
    return usual;
  }

  const Storage& right = run.operands()[1].storage();
  if (run.results()[0].storage().geometry().rows <= kThinRows && right.packing().empty() &&
      can_stream(right.encoding(), run.unpacking(1).kept.upto)) {
    return {kThin};
  }

  const std::uint32_t bits = stored_bits(encoding_of(run, 0)) | stored_bits(right.encoding());
  if (kHasDotProduct && (bits & ~kBitsOfBf16) == 0) {
    run.unpacking(0).form = Unpacking::kLeftPairs;
    run.unpacking(1).form = Unpacking::kRightPairs;
    return {kPairs};
  }

  if (right.encoding().is_bf16() && right.packing().empty() && run.unpacking(1).kept.keeps_all() &&
      run.results()[0].storage().geometry().tile_rows <= kMostRowsWidenedOnUse) {
    run.unpacking(1).form = Unpacking::kAsStored;
    return {kByBf16};
  }
  return usual;
}

}  // namespace meshc

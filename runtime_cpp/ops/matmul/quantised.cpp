// Products of bytes. They walk as `matmul` and `conv` do, and only their sums differ.
#include <algorithm>
#include <bit>
#include <cstdint>

#include "meshc/execute.h"
#include "ops/matmul/contraction.h"

namespace meshc {
namespace {

/// The depth over which products of two bytes sum to less than 2^24, and so are exact in floats.
constexpr int kExactDepth = 256;

/// Calls `visit(offset)` for each value of a tile that is no padding.
template <class Visit>
void for_each_value(Extent extent, Visit visit) {
  for (int row = 0; row < extent.rows; ++row) {
    for_each_piece(row, 0, extent.columns, [&](int offset, int, int count) {
      for (int i = 0; i < count; ++i) {
        visit(offset + i);
      }
    });
  }
}

}  // namespace

/// The host multiplies in floats, as deep at a time as that is exact. Until the last step, `sums`
/// holds the bits of i32 values.
template <>
void Contraction<float>::multiply_bytes(const ContractionStep& step, Int row, Int column,
                                        float* sums) {
  const auto bytes_of = [&](std::size_t at) { return core_.operand(at).tensor->tile_bytes(); };
  const auto most =
      static_cast<int>(kExactDepth * kTileSize / bytes_of(0) * kTileSize / bytes_of(kRightOperand));
  const Extent extent =
      plan_.result.extent({step.block.first_row + row, step.block.first_column + column});
  if (step.first_depth_tile == 0 && core_.has_data()) {
    std::fill_n(sums, kTileSize, 0.0f);
  }

  alignas(64) float part[kTileSize];
  for (int done = 0; done < step.depth; done += most) {
    const TileProduct<float> product{left_tiles_ + row * step.depth_tiles() + done / kTileSide,
                                     right_tiles_ + column * step.depth_tiles() + done / kTileSide,
                                     std::min(most, step.depth - done),
                                     extent,
                                     {kZeros<float>, kOneValue},
                                     part};
    if (plan_.unit) {
      plan_.unit->multiply(core_, product, prefetcher_);
    } else {
      core_.count_products(tiles_for(product.depth), plan_.phases);
      if (core_.has_data()) {
        multiply(product, prefetcher_);
      }
    }
    if (core_.has_data()) {
      for_each_value(extent, [&](int at) {
        const auto term = static_cast<std::uint32_t>(static_cast<std::int64_t>(part[at]));
        sums[at] = std::bit_cast<float>(std::bit_cast<std::uint32_t>(sums[at]) + term);
      });
    }
  }

  if (plan_.is_last(step) && core_.has_data()) {
    std::transform(sums, sums + kTileSize, sums, [](float bits) {
      return static_cast<float>(std::bit_cast<std::int32_t>(bits));
    });
  }
}

void execute::quantised_matmul(OpRun& run, const Tensor& a, const Tensor& b,
                               const std::vector<Tensor>& extras, const Chain& epilogue,
                               ElementType, const Tensor& result) {
  matmul(run, a, b, std::nullopt, extras, epilogue, MathFidelity::Exact, result);
}

void execute::quantised_conv(OpRun& run, const Tensor& input, const Tensor& weight,
                             const std::vector<Tensor>& extras, const Window& window, Int groups,
                             const Chain& epilogue, ElementType, const Tensor& result) {
  conv(run, input, weight, std::nullopt, extras, window, groups, epilogue, MathFidelity::Exact,
       result);
}

}  // namespace meshc

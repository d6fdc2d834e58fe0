#include "ops/matmul/matrix_unit.h"

#include <algorithm>
#include <map>

#include "base/tables_lock.h"
#include "kernels/mma/lanes.h"
#include "spec/members.h"

namespace meshc {
namespace {

/// The real intrinsic that a chip must list.
Mma base_of(const Mma& mma) {
  if (const auto* unrolled = std::get_if<VirtualMma>(&mma)) {
    return RealMma{virtual_instruction(unrolled->intrinsic).base};
  }
  if (const auto* tiled = std::get_if<DataTiledMma>(&mma)) {
    return RealMma{tiled->intrinsic};
  }
  return mma;
}

void verify_intrinsic(const Chip& chip, const Mma& mma, Encoding left, const Storage& right) {
  const Mma base = base_of(mma);
  if (base != Mma(TileMma{TileIntrinsic::VECTOR_1x32x1}) &&
      std::ranges::count(chip.intrinsics, base) == 0) {
    fail("the chip has no intrinsic ", name_of(base), "; compile the model for this target");
  }

  const MmaElement a = stored_element(left.element, left.format);
  const MmaElement b = stored_element(right.encoding().element, right.encoding().format);
  if (!takes_operands(mma, a, b)) {
    fail(name_of(mma), " does not take operands in ", to_string(a), " and ", to_string(b));
  }

  const auto* tiled = std::get_if<DataTiledMma>(&mma);
  if (tiled != nullptr && right.layout().packing != *tiled) {
    fail("the right operand is not packed for ", name_of(mma));
  }
}

int value_bytes(Int tile_bytes) {
  return std::max(1, static_cast<int>(tile_bytes / kTileSize));
}

/// The cached kernel of an intrinsic. Working out its tables takes far longer than most ops.
const LaneKernel& lane_kernel(const Mma& mma, const LaneOperands& operands) {
  static std::map<std::string, LaneKernel> known;
  const std::string key =
      text(spec::to_text(mma), operands.left_bytes, " ", operands.right_bytes, " ",
           int{operands.are_swapped}, operands.left_held ? to_string(*operands.left_held) : "");

  const auto lock = lock_tables();
  const auto found = known.find(key);
  return found != known.end() ? found->second
                              : known.try_emplace(key, LaneRecipe::of(mma), operands).first->second;
}

void multiply_as_silicon(silicon::Multiplier multiplier, const TileProduct<float>& product) {
  for (int offset = 0; offset < kTileSize; offset += kFloatLanes) {
    product.start.load(offset).store(product.result + offset);
  }
  for (int tile = 0; tile < tiles_for(product.depth); ++tile) {
    silicon::multiply(multiplier, product.left[tile], product.right[tile],
                      values_in_tile(product.depth, tile), product.extent, product.result);
  }
}

}  // namespace

std::optional<MatrixUnit> MatrixUnit::of(const OpRun& run) {
  if (run.schedule().intrinsics.empty() && !run.schedule().silicon) {
    return std::nullopt;
  }
  return MatrixUnit(run, 0, run.operands()[0].storage().encoding(), run.operands()[1].storage());
}

MatrixUnit::MatrixUnit(const OpRun& run, std::size_t product, Encoding left, const Storage& right) {
  if (const std::optional<Silicon>& rules = run.schedule().silicon) {
    if (!takes_formats(right.encoding().element)) {
      fail("silicon arithmetic is for floats of up to 32 bits; leave it out of this schedule");
    }
    silicon_ = {static_cast<int>(fidelity_phases(rules->fidelity)),
                {rules->has_bf16_accumulator, rules->has_minus_one_flaw}};
    return;
  }

  const std::vector<Mma>& intrinsics = run.schedule().intrinsics;
  const Mma& mma = intrinsics[product];
  verify_intrinsic(run.device().chip(), mma, left, right);

  mnk_ = mnk_shape(base_of(mma));
  cycles_ = block_cycles(base_of(mma));
  left_bytes_ = tile_bytes(left.element, left.format);
  right_bytes_ = right.tile_bytes();
  if (subgroup_size(mma) == 1) {
    return;
  }

  LaneOperands operands{value_bytes(left_bytes_), value_bytes(right_bytes_),
                        run.schedule().swaps_operands};
  if (product > 0 && subgroup_size(intrinsics[product - 1]) > 1) {
    operands.left_held = c_layout(base_of(intrinsics[product - 1]));
  }
  lanes_ = &lane_kernel(mma, operands);

  // The tile kernels cannot round their sums to 16 bits after each call.
  runs_lanes_ = run.device().mode() != Mode::DryRun &&
                (run.device().runs_lanes() || element_bits(abc_element_types(mma)[2]) < 32);
}

template <class T>
void MatrixUnit::multiply(Core& core, const TileProduct<T>& product, Prefetcher& prefetcher) const {
  if constexpr (kIsWide<T>) {
    if (silicon_) {
      core.count_products(tiles_for(product.depth), silicon_->phases);
      if (core.has_data()) {
        multiply_as_silicon(*silicon_, product);
      }
      return;
    }
  }
  if (runs_lanes_) {
    charge(core, lanes_->multiply(product));
    return;
  }

  count(core, product.extent, product.depth);
  if (core.has_data()) {
    meshc::multiply(product, prefetcher);
  }
}

void MatrixUnit::multiply(Core& core, LaneMatrices& matrices) const {
  charge(core, lanes_->multiply(matrices));
}

void MatrixUnit::count(Core& core, Extent extent, int depth) const {
  if (lanes_ != nullptr) {
    charge(core, lanes_->work_of(extent, depth));
    return;
  }

  const Int blocks = ceil_div(extent.rows, mnk_[0]) * ceil_div(extent.columns, mnk_[1]);
  charge(core, {.calls = blocks * ceil_div(depth, mnk_[2])});
  core.work().unpacked_bytes += tiles_for(depth) * (left_bytes_ + right_bytes_);
}

void MatrixUnit::count_hand_over(Core& core, Int values) const {
  if (lanes_ != nullptr && !lanes_->reuses_registers()) {
    core.work().relayout_bytes += values * value_bytes(left_bytes_);
  }
}

void MatrixUnit::charge(Core& core, const LaneWork& done) const {
  CoreWork& work = core.work();
  work.matrix_cycles += done.calls * cycles_;
  work.matrix_flops += done.calls * 2 * mnk_[0] * mnk_[1] * mnk_[2];
  work.local_reads += done.reads;
}

#define INSTANTIATE(T) \
  template void MatrixUnit::multiply<T>(Core&, const TileProduct<T>&, Prefetcher&) const;
MESHC_FOR_COMPUTE_TYPES(INSTANTIATE)
#undef INSTANTIATE

}  // namespace meshc

#include "ops/matmul/silicon_sums.h"

#include "kernels/silicon/packer.h"

namespace meshc {

SiliconSums::SiliconSums(Core& core, silicon::Accumulator accumulator, Int tiles)
    : accumulator_(accumulator),
      result_(core.result(0).tensor->encoding()),
      partial_{ElementType::F32, !accumulator.is_bf16   ? DataFormat::Native
                                 : result_.has_blocks() ? result_.format
                                                        : DataFormat::Bf16},
      slot_bytes_(kTileSize * (accumulator.is_bf16 ? 2 : 4)),
      slots_(core.scratch<std::byte>(tiles * slot_bytes_)),
      tile_(core.has_data() ? core.registers().take<float>(kTileSize) : nullptr) {}

void SiliconSums::pack(Int slot) {
  round_to(partial_, kTileSize, tile_);
  encode(partial_, Rounding::Device, tile_, 0, kTileSize, slots_ + slot * slot_bytes_);
}

void SiliconSums::load(Int slot) {
  decode(partial_, slots_ + slot * slot_bytes_, 0, kTileSize, tile_);
}

void SiliconSums::add_bias(Int slot, TileOperand<float> bias) {
  pack(slot);
  load(slot);
  silicon::add_bias(accumulator_, bias, kTileSize, tile_);
}

void SiliconSums::round_result(Extent extent, float* values) const {
  round_to(result_, extent.span(), values);
}

void SiliconSums::round_to(Encoding encoding, int count, float* values) const {
  if (encoding.has_blocks()) {
    silicon::round_as_packer(6, count, values);
  } else if (stored_element(encoding.element, encoding.format) == MmaElement::Bf16) {
    silicon::round_as_packer(7, count, values);
  }
}

}  // namespace meshc

// Any bytes are refused, or give bank images that lie inside them.
//
// The first three bytes choose the program that the rest is read for.

#include <cstdint>

#include "program/weights_file.h"

using namespace meshc;

namespace {

/// AddressSanitizer objects if the last byte of the last image is not in the file.
void touch_end(const BankImages& images, std::size_t banks, std::size_t bytes) {
  if (bytes > 0) {
    const volatile std::byte* image = images.first_bank + (banks - 1) * images.bank_stride;
    [[maybe_unused]] const std::byte last = image[bytes - 1];
  }
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  if (size < 3) {
    return 0;
  }

  Program program;
  program.chip.dram_banks.resize(1 + data[0] % 12);
  program.plan.weight_bytes = Int{data[1]} << data[2] % 56;
  program.submesh.shape = {2, 2};
  program.submesh.offsets.resize(1);
  program.weights_fingerprint = 7;

  WeightImages images;
  try {
    images = parse_weights({reinterpret_cast<const char*>(data) + 3, size - 3}, program);
  } catch (const Error&) {
    return 0;
  }

  const std::size_t banks = program.chip.dram_banks.size();
  touch_end(images.common, banks, program.plan.weight_bytes);
  for (const auto& [where, shard] : images.shards) {
    touch_end(shard, banks, shard.bank_stride);
  }
  return 0;
}

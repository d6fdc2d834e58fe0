// Turns a stored tile into what a kernel reads.
#pragma once

#include <cstddef>
#include <span>

#include "kernels/codec.h"
#include "kernels/matmul/fidelity.h"

namespace meshc {

/// What a product asks of a factor's tiles, so that it is done once for each and not on every use.
struct Unpacking {
  enum Form { kValues, kLeftPairs, kRightPairs, kAsStored };

  /// The bits that the multiplier sees.
  BitRange kept = {};

  /// kernels/matmul/pairs.h describes the pairs.
  Form form = kValues;

  bool only_decodes() const { return kept.keeps_all() && form == kValues; }
};

/// `packing` is empty, or says where each stored value belongs. Padding may be left as it was.
template <class T>
void unpack_tile(Encoding encoding, std::span<const int> packing, Unpacking unpacking,
                 Extent extent, const std::byte* stored, T* values);

}  // namespace meshc

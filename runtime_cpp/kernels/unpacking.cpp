#include "kernels/unpacking.h"

#include "kernels/matmul/pairs.h"

namespace meshc {
namespace {

template <class T>
void decode_tile(Encoding encoding, std::span<const int> packing, Extent extent,
                 const std::byte* stored, T* values) {
  if (packing.empty()) {
    return for_each_span(extent, [&](int offset, int count) {
      decode(encoding, stored, offset, count, values + offset);
    });
  }
  T packed[kTileSize];
  decode(encoding, stored, 0, kTileSize, packed);
  for (int at = 0; at < kTileSize; ++at) {
    values[packing[at]] = packed[at];
  }
}

}  // namespace

template <class T>
void unpack_tile(Encoding encoding, std::span<const int> packing, Unpacking unpacking,
                 Extent extent, const std::byte* stored, T* values) {
  if constexpr (kIsWide<T>) {
    if (unpacking.form != Unpacking::kValues) {
      alignas(kCacheLineBytes) float unpaired[kTileSize];
      unpack_tile(encoding, packing, {unpacking.kept}, extent, stored, unpaired);
      return unpacking.form == Unpacking::kLeftPairs ? pair_left_tile(unpaired, extent, values)
                                                     : pair_right_tile(unpaired, extent, values);
    }
  }

  decode_tile(encoding, packing, extent, stored, values);
  if constexpr (kIsWide<T>) {
    if (!unpacking.kept.keeps_all()) {
      for_each_span(extent, [&](int offset, int count) {
        keep_bits(values + offset, unpacking.kept, values + offset, count);
      });
    }
  }
}

#define INSTANTIATE(T)                                                            \
  template void unpack_tile<T>(Encoding, std::span<const int>, Unpacking, Extent, \
                               const std::byte*, T*);
MESHC_FOR_COMPUTE_TYPES(INSTANTIATE)
#undef INSTANTIATE

}  // namespace meshc

#include "ops/cache/cache_prefetch.h"

#include "ops/attention/attention_parts.h"

namespace meshc {

CachePrefetch::CachePrefetch(Core& core, Int step_tiles)
    : keys_(*core.operand(kKey).tensor),
      values_(*core.operand(kValue).tensor),
      step_keys_(step_tiles * kTileSide),
      faces_(core.registers().take<std::uintptr_t>(2 * (step_tiles + 1) *
                                                   keys_.geometry().tile_columns * kTileFaces)) {}

Prefetcher CachePrefetch::during(Interval step, CacheRows own, CacheRows after, int queries) {
  if (!keys_.is_tiled() || !values_.is_tiled()) {
    return {};
  }
  const auto shifted = [step](Int by) { return Interval{step.first + by, step.end + by}; };
  const Int lead = std::min(step_keys_, own.keys.size());

  std::uintptr_t* end = list_faces({own.matrix, own.keys & shifted(lead)}, faces_);
  after.keys = after.keys & shifted(lead + after.keys.first - own.keys.end);
  end = list_faces(after, end);

  const Int face_rows = 2 * step.size() * ceil_div(keys_.geometry().columns, kFaceSide) * queries;
  return Prefetcher({faces_, end}, keys_.tile_bytes() / kTileFaces, face_rows / Prefetcher::kLines);
}

/// Lists the faces that begin within some rows.
std::uintptr_t* CachePrefetch::list_faces(CacheRows rows, std::uintptr_t* listed) const {
  const Geometry& geometry = keys_.geometry();
  const Int first = (rows.keys.first + kFaceSide - 1) / kFaceSide * kFaceSide;

  // Memory gives most when several pages come at once, so the tiles take turns.
  for (Int key = first; key < rows.keys.end; key += kFaceSide) {
    const Int tile_row = rows.matrix * geometry.matrix_tile_rows + key / kTileSide;
    for (const int across : {0, kFaceSide}) {
      const int face = tile_offset(key % kTileSide, across) / kFaceSize;
      for (Int column = 0; column < geometry.tile_columns; ++column) {
        for (const Storage* cache : {&keys_, &values_}) {
          const std::span tile = cache->host_bytes({tile_row, column});
          *listed++ = reinterpret_cast<std::uintptr_t>(&tile[face * tile.size() / kTileFaces]);
        }
      }
    }
  }
  return listed;
}

}  // namespace meshc

#include "ops/conv/window_zeros.h"

#include <utility>
#include <vector>

namespace meshc {
namespace {

/// A tile row and a chunk of one op. The first piece also tells the group and the phase.
struct SearchedPlace {
  std::uint64_t workload = 0;
  int chip = 0;
  Int tile_row = 0;
  const DepthPiece* first_piece = nullptr;

  bool operator==(const SearchedPlace&) const = default;
};

struct SearchedChunk {
  SearchedPlace place;
  bool are_few;
  Terms terms[kSparseBlocks * kMostChunkPieces];
};

constexpr int kSearchedChunkBits = 8;

thread_local std::vector<SearchedChunk> chunks_by_thread;

}  // namespace

const Terms* live_window_terms(const Core& core, Int tile_row, const WindowProduct& product,
                               std::span<const DepthPiece> chunk) {
  std::vector<SearchedChunk>& chunks = chunks_by_thread;
  chunks.resize(1 << kSearchedChunkBits);
  const std::size_t start = scatter_address(chunk[0].weight_row, kSearchedChunkBits);
  SearchedChunk& searched = chunks[(start + tile_row) % (1 << kSearchedChunkBits)];

  const SearchedPlace place{core.workload_serial(), core.chip(), tile_row, chunk.data()};
  if (std::exchange(searched.place, place) != place) {
    searched.are_few = find_live_terms(product, chunk, searched.terms);
  }
  return searched.are_few ? searched.terms : nullptr;
}

}  // namespace meshc

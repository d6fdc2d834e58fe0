#include "kernels/attention/few_queries.h"

#include <functional>
#include <utility>

#include "base/simd_math.h"

namespace meshc {
namespace {

constexpr int kRowVectors = kTileSide / kFloatLanes;

template <class Visit>
[[gnu::always_inline]] inline void for_each_lane(Visit visit) {
#pragma GCC unroll 16
  for (int lane = 0; lane < kFloatLanes; ++lane) {
    visit(lane);
  }
}

}  // namespace

void add_scores(const float* query, std::span<const float* const> tiles, int size, int first_key,
                int end_key, float* scores, Prefetcher& prefetcher) {
  Prefetcher ahead = prefetcher;
  for (int key = first_key - first_key % kFloatLanes; key < end_key; key += kFloatLanes) {
    const auto keys_at = [&](unsigned column) {
      return tiles[column / kTileSide] + tile_offset(key, column % kTileSide);
    };
    Floats sums[kFloatLanes];
    for_each_lane([&](int i) { sums[i] = Floats(0); });

    int column = 0;
    for (; column + kFloatLanes <= size; column += kFloatLanes) {
      const float* keys = keys_at(column);
      const Floats own = Floats::load(query + column);
      if (column % kFaceSide == 0 && key % Prefetcher::kLines == 0) {
        prefetch_lines(ahead.advance(), Prefetcher::kLines);
      }
      for_each_lane([&](int i) { sums[i] = own * Floats::load(keys + i * kFaceSide) + sums[i]; });
    }
    if (column < size) {
      const float* keys = keys_at(column);
      const Floats own = Floats::load(query + column);
      const Mask<float> is_real = first_lanes<float>(size - column);
      for_each_lane([&](int i) {
        sums[i] = select(is_real, own * Floats::load(keys + i * kFaceSide) + sums[i], sums[i]);
      });
    }

    (Floats::load(scores + key) + across_each(sums, std::plus<Floats>())).store(scores + key);
  }
  prefetcher = ahead;
}

void add_weighted_rows(const float* weights, const float* tile, int first_key, int end_key,
                       float* sums, Prefetcher& prefetcher) {
  // Two sets of sums hide the latency of each other's additions.
  Floats even[kRowVectors];
  Floats odd[kRowVectors];
  const auto for_each_vector = [](auto visit) {
#pragma GCC unroll 8
    for (int vector = 0; vector < kRowVectors; ++vector) {
      visit(vector, vector * kFloatLanes);
    }
  };
  const auto add_row = [&](int key, Floats* row_sums) {
    const float* row = tile + tile_offset(key, 0);
    const Floats weight(weights[key]);
    for_each_vector([&](int vector, int column) {
      row_sums[vector] = weight * Floats::load(row + tile_offset(0, column)) + row_sums[vector];
    });
  };

  for_each_vector([&](int vector, int) { even[vector] = odd[vector] = Floats(0); });
  Prefetcher ahead = prefetcher;
  int key = first_key;
  for (; key + 1 < end_key; key += 2) {
    if ((key - first_key) % (Prefetcher::kLines / 2) == 0) {
      prefetch_lines(ahead.advance(), Prefetcher::kLines);
    }
    add_row(key, even);
    add_row(key + 1, odd);
  }
  prefetcher = ahead;
  if (key < end_key) {
    add_row(key, even);
  }
  for_each_vector([&](int vector, int column) {
    (Floats::load(sums + column) + (even[vector] + odd[vector])).store(sums + column);
  });
}

void cap_scores(float* scores, int count, float cap) {
  for (int at = 0; at < count; at += kFloatLanes) {
    (Floats(cap) * tanh(Floats::load(scores + at) / Floats(cap))).store(scores + at);
  }
}

// A score of NaN leaves the peak alone, and reaches the total through its own weight.
float RunningSoftmax::add(float* scores, int first, int end) {
  const int start = first - first % kFloatLanes;
  const Floats hidden(-std::numeric_limits<float>::infinity());

  Floats peaks(peak);
  for (int key = start; key < end; key += kFloatLanes) {
    const Mask<float> sees = first_lanes<float>(end - key) && !first_lanes<float>(first - key);
    const Floats score = select(sees, Floats::load(scores + key), hidden);
    score.store(scores + key);
    peaks = at_least(peaks, score);
  }
  const float before = std::exchange(peak, across_lanes(peaks, at_least<float>));

  Floats totals(0);
  for (int key = start; key < end; key += kFloatLanes) {
    const Floats weight = exp_of_nonpositive(Floats::load(scores + key) - Floats(peak));
    weight.store(scores + key);
    totals = totals + weight;
  }

  const float carry = exp_of_nonpositive(Floats(before - peak))[0];
  total = total * carry + across_lanes(totals, [](Floats a, Floats b) { return a + b; });
  return carry;
}

}  // namespace meshc

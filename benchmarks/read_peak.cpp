// Prints the GB/s at which some threads read memory that no cache can hold: read_peak THREADS.
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <thread>
#include <vector>

#include "base/simd.h"

namespace {

constexpr std::size_t kValues = std::size_t{128} << 20;
constexpr int kStreams = 4;
constexpr int kTrials = 5;

void add_up(float* values, std::size_t count) {
  using meshc::Floats;
  const std::size_t length = count / kStreams;
  Floats sums[kStreams] = {};
  for (std::size_t at = 0; at + meshc::kFloatLanes <= length; at += meshc::kFloatLanes) {
    for (int stream = 0; stream < kStreams; ++stream) {
      sums[stream] = sums[stream] + Floats::load(values + stream * length + at);
    }
  }
  for (int stream = 0; stream < kStreams; ++stream) {
    sums[stream].store(values + stream * length);
  }
}

}  // namespace

int main(int argc, char** argv) {
  const std::size_t threads = argc > 1 ? std::max(1, std::atoi(argv[1])) : 1;
  std::vector<float> values(kValues, 1);

  double best = 0;
  for (int trial = 0; trial < kTrials; ++trial) {
    const auto start = std::chrono::steady_clock::now();
    std::vector<std::jthread> readers;
    for (std::size_t thread = 0; thread < threads; ++thread) {
      readers.emplace_back(add_up, &values[kValues / threads * thread], kValues / threads);
    }
    readers.clear();
    const std::chrono::duration<double, std::nano> took = std::chrono::steady_clock::now() - start;
    best = std::max(best, kValues * sizeof(float) / took.count());
  }
  std::printf("%.1f\n", best);
}

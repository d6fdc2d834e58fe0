// Every method of convolving and pooling, under schedules that the compiler would never pick,
// against plain loops.
#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "fixtures.h"

namespace meshc::testing {
namespace {

constexpr Int kImages = 2;

struct Convolution {
  Window window;
  Int groups;
  Int channels;
  Int outputs;
  std::vector<float> image = {};
  std::vector<float> weights = {};
  std::vector<float> bias = {};

  Int depth() const { return prod(window.kernel) * channels; }

  Int positions() const { return prod(window_positions(window)); }
};

/// Each kind is meant for another kernel.
enum Kind {
  kDepthwise,
  kSmallGroups,
  kFewChannels,
  kAnyGroups,
  kWideGroups,
  kWholeTiles,
  kThreeTaps,
  kKinds
};

Window random_window(std::mt19937& random, bool has_three_taps) {
  const Int rank = between(random, 1, 3);
  Window window;
  for (Int axis = 0; axis < rank; ++axis) {
    const bool is_plain = has_three_taps && axis + 1 == rank;
    const auto rarely = [&](Int most) {
      return !is_plain && random() % 3 == 0 ? between(random, 2, most) : 1;
    };
    window.image.push_back(rank == 1 ? between(random, 9, 120) : between(random, 7, 27 - 6 * rank));
    window.kernel.push_back(is_plain ? 3 : between(random, 1, 5 - rank));
    window.strides.push_back(rank == 1 ? rarely(40) : is_plain ? 1 : between(random, 1, 3));
    window.dilations.push_back(rarely(2));
    window.pad_before.push_back(between(random, -1, 2));
    window.pad_after.push_back(between(random, 0, 2));
    window.image_dilations.push_back(rank == 3 ? 1 : rarely(3));
  }
  return window;
}

Convolution random_convolution(std::mt19937& random, int kind) {
  const Int wide_groups = between(random, 1, 2);
  const Int small = Int{1} << between(random, 1, 4);
  const Int sizes[kKinds][3] = {
      {between(random, 2, 40), 1, 1},
      {between(random, 1, 11), small, small},
      {1, between(random, 0, 9), between(random, 1, 70)},
      {between(random, 1, 3), between(random, 1, 35), between(random, 1, 20)},
      {2, between(random, 1, 35), 32},
      {wide_groups, 32 * between(random, 1, 2), between(random, 1, 20)},
      {wide_groups, random() % 2 == 0 ? 48 : between(random, 32, 45),
       wide_groups == 1 ? between(random, 24, 50) : between(random, 96, 99)}};

  Convolution c{random_window(random, kind == kThreeTaps), sizes[kind][0], sizes[kind][1],
                sizes[kind][2]};
  c.image = small_integers(kImages * prod(c.window.image) * c.groups * c.channels, random);
  c.weights = small_integers(c.depth() * c.groups * c.outputs, random);
  c.bias = small_integers(c.groups * c.outputs, random);
  return c;
}

void add_fractions(Convolution& c, std::mt19937& random) {
  for (std::vector<float>* values : {&c.image, &c.weights}) {
    for (float& value : *values) {
      value += static_cast<float>(between(random, 1, 999)) / 1000;
    }
  }
}

/// The pixel that a tap meets, or -1.
Int source_of(const Window& w, const Ints& positions, Int position, Int tap) {
  Int pixel = 0;
  Int pixels = 1;
  for (std::size_t axis = w.image.size(); axis-- > 0; pixels *= w.image[axis]) {
    const Int at = position % positions[axis] * w.strides[axis] +
                   tap % w.kernel[axis] * w.dilations[axis] - w.pad_before[axis];
    if (at < 0 || at % w.image_dilations[axis] != 0 ||
        at / w.image_dilations[axis] >= w.image[axis]) {
      return -1;
    }
    pixel += at / w.image_dilations[axis] * pixels;
    position /= positions[axis];
    tap /= w.kernel[axis];
  }
  return pixel;
}

std::vector<float> by_plain_loops(const Convolution& c) {
  const Ints positions = window_positions(c.window);
  const Int width = c.groups * c.outputs;
  std::vector<float> result;

  for (Int row = 0; row < kImages * prod(positions); ++row) {
    std::vector<double> sums(c.bias.begin(), c.bias.end());
    for (Int tap = 0; tap < prod(c.window.kernel); ++tap) {
      const Int source = source_of(c.window, positions, row % prod(positions), tap);
      const Int pixel = row / prod(positions) * prod(c.window.image) + source;

      for (Int channel = 0; channel < c.groups * c.channels; ++channel) {
        const double value = source < 0 ? 0 : c.image[pixel * c.groups * c.channels + channel];
        const Int first = channel / c.channels * c.outputs;
        const float* weights =
            &c.weights[(tap * c.channels + channel % c.channels) * width + first];
        double* sum = &sums[first];
        for (Int output = 0; output < c.outputs; ++output) {
          sum[output] += value * weights[output];
        }
      }
    }
    result.insert(result.end(), sums.begin(), sums.end());
  }
  return result;
}

/// The image's buffer is often too small for one window.
Schedule random_schedule(std::mt19937& random, const Convolution& c) {
  const Ints buffers{between(random, 1, 12), 9, 1, 1};
  Schedule schedule{{between(random, 1, 4), between(random, 1, 4)}, 1, 1, buffers, 18 * 4096};
  schedule.block_rows = ceil_div(kImages * ceil_div(c.positions(), 32), schedule.grid.rows);
  schedule.block_columns = ceil_div(ceil_div(c.groups * c.outputs, 32), schedule.grid.columns);
  schedule.step_rows = between(random, 1, 3);
  schedule.step_columns = between(random, 1, 3);
  schedule.step_depth = between(random, 1, 3);
  schedule.orientation = static_cast<ShardOrientation>(random() % 2);
  return schedule;
}

struct Setting {
  Mode mode = Mode::Normal;
  MathFidelity fidelity = MathFidelity::Exact;
  DataFormat format = DataFormat::Native;
};

struct Outcome {
  std::vector<float> values;
  Ints counters;
};

Outcome on_device(const Convolution& c, const Schedule& schedule, Setting setting = {}) {
  Device device(small_chip(), {2, setting.mode});
  TileLayout layout = kDram;
  layout.format = setting.format;

  const Tensor result =
      conv(device,
           upload(device, {kImages, prod(c.window.image), c.groups * c.channels}, c.image, layout),
           upload(device, {c.depth(), c.groups * c.outputs}, c.weights, layout),
           upload(device, {c.groups * c.outputs}, c.bias), {}, c.window, c.groups, {},
           setting.fidelity, Launch("node", Placement{kDram}, schedule));

  const Counters counted = device.statistics().ops.back().counters;
  return {setting.mode == Mode::DryRun ? std::vector<float>() : download(device, result),
          {counted.dram_bytes, counted.noc_bytes, counted.busiest_link_bytes, counted.flops}};
}

/// NaN and infinities must match exactly.
bool are_close(const std::vector<float>& actual, const std::vector<float>& expected) {
  float largest = 0;
  for (const float value : expected) {
    largest = std::isfinite(value) ? std::max(largest, std::abs(value)) : largest;
  }
  return std::ranges::equal(actual, expected, [&](float a, float b) {
    return a == b || (std::isnan(a) && std::isnan(b)) || std::abs(a - b) <= 1e-5F * largest;
  });
}

TEST_CASE("convolution is exact on small integers for any window, grouping and schedule") {
  std::mt19937 random(3);
  for (int trial = 0; trial < 20 * kKinds; ++trial) {
    CAPTURE(trial);
    const Convolution c = random_convolution(random, trial % kKinds);
    const Setting setting{random() % 2 == 0 ? Mode::Normal : Mode::Checked,
                          random() % 3 == 0 ? MathFidelity::HiFi4 : MathFidelity::Exact,
                          random() % 3 == 0 ? DataFormat::Bf16 : DataFormat::Native};
    REQUIRE(on_device(c, random_schedule(random, c), setting).values == by_plain_loops(c));
  }
}

TEST_CASE("neither the schedule nor checked mode changes a bit of a convolution") {
  std::mt19937 random(4);
  for (int trial = 0; trial < 30; ++trial) {
    CAPTURE(trial);
    Convolution c = random_convolution(random, kSmallGroups + trial % (kKinds - 1));
    add_fractions(c, random);

    const Outcome normal = on_device(c, random_schedule(random, c));
    REQUIRE(are_close(normal.values, by_plain_loops(c)));
    REQUIRE(on_device(c, random_schedule(random, c), {Mode::Checked}).values == normal.values);
  }
}

TEST_CASE("a convolution's counters depend on neither the mode nor the host's method") {
  std::mt19937 random(5);
  for (int trial = 0; trial < 4 * kKinds; ++trial) {
    CAPTURE(trial);
    const Convolution c = random_convolution(random, trial % kKinds);
    const Schedule schedule = random_schedule(random, c);
    const Ints counters = on_device(c, schedule).counters;

    CHECK(on_device(c, schedule, {Mode::Checked}).counters == counters);
    CHECK(on_device(c, schedule, {Mode::DryRun}).counters == counters);
    if (c.groups == 1 || c.outputs % 32 == 0) {
      // HiFi4 takes as many phases as exact products, but is computed step by step.
      CHECK(on_device(c, schedule, {Mode::DryRun, MathFidelity::HiFi4}).counters == counters);
    }
  }
}

TEST_CASE("infinities and NaN reach only the windows and groups that hold them") {
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  std::mt19937 random(6);
  for (int trial = 0; trial < 8 * kKinds; ++trial) {
    CAPTURE(trial);
    Convolution c = random_convolution(random, trial % kKinds);
    add_fractions(c, random);

    // The gaps in a dilated image may or may not be multiplied, so their weights stay finite.
    const bool has_gaps = prod(c.window.image_dilations) > 1;
    std::vector<float>& values = trial % 2 == 0 || has_gaps ? c.image : c.weights;
    for (const float special : {kInfinity, -kInfinity, std::nanf("")}) {
      if (!values.empty()) {
        values[random() % values.size()] = special;
      }
    }
    REQUIRE(are_close(on_device(c, random_schedule(random, c)).values, by_plain_loops(c)));
  }
}

TEST_CASE("a convolution is exact on an image that is large enough to be prefetched") {
  std::mt19937 random(8);
  for (const Int groups : {1, 2}) {
    CAPTURE(groups);
    const Int channels = groups == 1 ? 9 : 1;
    Convolution c{
        {{200, 180}, {3, 3}, {2, 2}, {1, 1}, {1, 1}, {1, 1}, {1, 1}}, groups, channels, 1};
    c.image = small_integers(kImages * prod(c.window.image) * groups * channels, random);
    c.weights = small_integers(c.depth() * groups, random);
    c.bias = small_integers(groups, random);

    CHECK(on_device(c, random_schedule(random, c)).values == by_plain_loops(c));
  }
}

TEST_CASE("a depthwise convolution keeps an infinite weight, however small its buffer") {
  std::mt19937 random(7);
  Convolution c{{{6, 50}, {3, 3}, {1, 1}, {1, 1}, {0, 0}, {0, 0}, {1, 1}}, 4, 1, 1};
  c.image.assign(kImages * 300 * 4, 1);
  c.weights.assign(c.depth() * 4, 1);
  c.bias.assign(4, 1);
  c.weights[5] = std::numeric_limits<float>::infinity();
  Schedule schedule = random_schedule(random, c);
  schedule.buffers[0] = 1;

  CHECK(on_device(c, schedule).values == by_plain_loops(c));
}

TEST_CASE("pooling meets each pixel of a window once, however small its buffer") {
  std::mt19937 random(8);
  for (int trial = 0; trial < 24; ++trial) {
    CAPTURE(trial);
    Convolution c = random_convolution(random, kDepthwise);
    std::ranges::fill(c.weights, 1.0F);
    std::ranges::fill(c.bias, 0.0F);
    Schedule schedule = random_schedule(random, c);
    schedule.buffers = {between(random, 1, 3), 1};

    Device device(small_chip(), {2, trial % 2 == 0 ? Mode::Normal : Mode::Checked});
    const Tensor image = upload(device, {kImages, prod(c.window.image), c.groups}, c.image);
    const Tensor sums =
        pool(device, image, ReduceKind::Sum, c.window, Launch("node", Placement{kDram}, schedule));
    REQUIRE(download(device, sums) == by_plain_loops(c));
  }
}

TEST_CASE("pixels become planes of channels") {
  std::mt19937 random(9);
  for (const auto& [height, width, channels] : {std::array<Int, 3>{37, 45, 3}, {5, 14, 40}}) {
    const std::vector<float> pixels = small_integers(height * width * channels, random);
    std::vector<float> planes;
    for (Int at = 0; at < std::ssize(pixels); ++at) {
      planes.push_back(pixels[at % (height * width) * channels + at / (height * width)]);
    }

    Device device(small_chip(), {2, Mode::Checked});
    const Tensor result = rearrange(device, upload(device, {height * width, channels}, pixels),
                                    {channels, height, width}, {channels, height * width},
                                    {1, channels}, 0, into(kDram));
    CHECK(download(device, result) == planes);
  }
}

}  // namespace
}  // namespace meshc::testing

#include "program/weights_file.h"

#include <cstdint>
#include <cstring>

namespace meshc {
namespace {

constexpr std::string_view kWeightsMagic = "MESHCWTS";
constexpr std::uint64_t kNewestWeightsVersion = 2;
constexpr std::uint64_t kPageBytes = 4096;

constexpr std::string_view kCure =
    "; use the weights.bin that was compiled with this program, or compile the model again";

struct WeightsHeader {
  char magic[kWeightsMagic.size()];
  std::uint64_t version;
  std::uint64_t banks;
  std::uint64_t bytes_per_bank;
  std::uint64_t bank_stride;
  std::uint64_t fingerprint;

  // Both are 0 in version 1, which has no shards.
  std::uint64_t directory;
  std::uint64_t shards;

  std::uint64_t are_finite;

  std::uint64_t initial_state;
  std::uint64_t initial_state_bytes;
};

/// It is followed by the tensor's bytes, padded to a multiple of its own alignment.
struct InitialStateEntry {
  std::uint64_t position;
  std::uint64_t bytes;
};

struct ShardEntry {
  Int address;
  Int chip;
  std::uint64_t offset;
  std::uint64_t bytes_per_bank;
};

WeightsHeader read_header(std::string_view bytes) {
  if (bytes.starts_with("version https://git-lfs")) {
    fail("it is a Git LFS pointer; run `git lfs pull`");
  }
  if (!bytes.starts_with(kWeightsMagic.substr(0, bytes.size()))) {
    fail("it is not a meshc weight file", kCure);
  }
  if (bytes.size() < kPageBytes) {
    fail("it is cut short inside its header", kCure);
  }

  WeightsHeader header;
  std::memcpy(&header, bytes.data(), sizeof header);
  if (header.version < 1 || header.version > kNewestWeightsVersion) {
    fail("it has format version ", header.version, ", but this runtime reads up to ",
         kNewestWeightsVersion, kCure);
  }
  return header;
}

void read_shards(std::string_view bytes, const WeightsHeader& header, const Program& program,
                 WeightImages& images) {
  if (header.directory > bytes.size() ||
      header.shards > (bytes.size() - header.directory) / sizeof(ShardEntry)) {
    fail("it is cut short: its list of shards does not fit its ", bytes.size(), " bytes", kCure);
  }

  const Grid& stamp = program.submesh.shape;
  const Int chips = std::ssize(program.submesh.offsets) * stamp.rows * stamp.columns;
  for (std::uint64_t index = 0; index < header.shards; ++index) {
    ShardEntry entry;
    std::memcpy(&entry, bytes.data() + header.directory + index * sizeof entry, sizeof entry);

    const bool is_inside = entry.offset % kPageBytes == 0 && entry.offset <= header.directory &&
                           entry.bytes_per_bank <= (header.directory - entry.offset) / header.banks;
    if (!is_inside || entry.chip < 1 || entry.chip >= chips || entry.address < 0 ||
        entry.address >= program.plan.weight_bytes) {
      fail("its list of shards is damaged", kCure);
    }
    images.shards[{entry.address, entry.chip}] = {
        reinterpret_cast<const std::byte*>(bytes.data()) + entry.offset, entry.bytes_per_bank};
  }
}

}  // namespace

WeightImages parse_weights(std::string_view bytes, const Program& program) {
  const WeightsHeader header = read_header(bytes);
  if (header.fingerprint != program.weights_fingerprint) {
    fail("it holds the weights of another program", kCure);
  }

  const auto bytes_per_bank = static_cast<std::uint64_t>(program.plan.weight_bytes);
  const std::uint64_t stride = (bytes_per_bank + kPageBytes - 1) / kPageBytes * kPageBytes;
  if (header.banks != program.chip.dram_banks.size() || header.bytes_per_bank != bytes_per_bank ||
      header.bank_stride != stride || (header.version == 1) != (header.shards == 0)) {
    fail("its header is damaged", kCure);
  }

  if (stride > (bytes.size() - kPageBytes) / header.banks) {
    fail("it is cut short: it has ", bytes.size(), " of ", kPageBytes + header.banks * stride,
         " bytes", kCure);
  }

  WeightImages images{{reinterpret_cast<const std::byte*>(bytes.data()) + kPageBytes, stride}};
  images.are_finite = header.are_finite == 1;
  read_shards(bytes, header, program, images);
  return images;
}

std::map<std::string, HostArray> parse_initial_state(std::string_view bytes,
                                                     const Program& program) {
  const WeightsHeader header = read_header(bytes);
  if (header.initial_state > bytes.size() ||
      header.initial_state_bytes > bytes.size() - header.initial_state) {
    fail("the weight file is cut short: the state's first values do not fit its ", bytes.size(),
         " bytes", kCure);
  }

  std::map<std::string, HostArray> arrays;
  std::string_view rest = bytes.substr(header.initial_state, header.initial_state_bytes);
  while (rest.size() >= sizeof(InitialStateEntry)) {
    InitialStateEntry entry;
    std::memcpy(&entry, rest.data(), sizeof entry);
    rest.remove_prefix(sizeof entry);

    const Port* port =
        entry.position < program.state.size() ? &program.state[entry.position].port : nullptr;
    const HostArray array =
        port ? HostArray::borrow(port->shape, port->element, rest.data()) : HostArray();
    const std::uint64_t padded = entry.bytes + -entry.bytes % alignof(InitialStateEntry);
    if (!port || entry.bytes != array.size_bytes() || padded > rest.size() ||
        header.initial_state % alignof(InitialStateEntry) != 0) {
      fail("the state's first values in the weight file are damaged", kCure);
    }
    arrays[port->name] = array;
    rest.remove_prefix(padded);
  }
  return arrays;
}

}  // namespace meshc

#include "device/memory/memories.h"

#include <algorithm>
#include <utility>

#include "base/poison.h"

namespace meshc {
namespace {

constexpr Int kHostPageBytes = 4096;

const TileLayout kHostLayout{MemorySpace::Host, TensorMemoryLayout::NoneLayout,
                             PageLayout::RowMajor};

Int lowest_l1_address(const Chip& chip, Mode mode, const std::optional<MemoryPlan>& plan) {
  const bool whole = !plan || mode == Mode::Checked;
  return std::max(chip.l1_reserved_bytes, whole ? 0 : chip.l1_bytes - plan->l1_tensor_bytes);
}

/// The page size to map with. A planned program fills what it maps. Unplanned or checked, most of
/// the memory stays untouched.
Mapping::Pages pages_for(const std::optional<MemoryPlan>& plan, Mode mode) {
  return plan && mode != Mode::Checked ? Mapping::Pages::Huge : Mapping::Pages::Small;
}

Int bytes_of(const TensorType& type, const Chip& chip) {
  return bytes_per_bank(type.shape, type.element, std::get<TileLayout>(*type.layout), chip);
}

}  // namespace

Memories::Banks::Banks(const Chip& chip, int chips, MemorySpace space, Int begin, Int end,
                       Mode mode, Mapping::Pages pages)
    : allocator(space, begin, end, chip.alignment),
      count(bank_count(space, chip)),
      // An odd number of host pages, so that one address in many banks meets many cache sets.
      stride((ceil_div(end - begin + begin % kHostPageBytes, kHostPageBytes) | 1) * kHostPageBytes),
      mapping(mode == Mode::DryRun ? nullptr
                                   : std::make_unique<Mapping>(chips * count * stride, pages)) {}

std::byte* Memories::Banks::at(Int bank, Int address) const {
  const Int first_mapped = allocator.begin() - allocator.begin() % kHostPageBytes;
  return mapping ? mapping->data() + bank * stride + (address - first_mapped) : nullptr;
}

Memories::Memories(const Chip& chip, int chips, Mode mode, const std::optional<MemoryPlan>& plan,
                   ThreadPool& pool)
    : chip_(chip),
      chips_(chips),
      mode_(mode),
      pool_(pool),
      weight_bytes_(plan ? plan->weight_bytes : 0),
      dram_(chip, chips, MemorySpace::Dram, weight_bytes_,
            plan ? plan->dram_bytes : chip.dram_bank_bytes, mode, pages_for(plan, mode)),
      l1_(chip, chips, MemorySpace::L1, lowest_l1_address(chip, mode, plan), chip.l1_bytes, mode,
          pages_for(plan, mode)) {}

void Memories::map_weights(WeightImages images, int first_chip) {
  weights_ = std::move(images);
  first_chip_ = first_chip;
}

Tensor Memories::allocate(TensorType type, std::optional<Int> address) {
  if (memory_space(*type.layout) == MemorySpace::Host) {
    return allocate_on_host(std::move(type));
  }
  const Tensor tensor = reserve(std::move(type), address);
  poison(*tensor.storage().buffer());
  return tensor;
}

Tensor Memories::reuse(TensorType type, Int address) {
  const MemorySpace space = memory_space(*type.layout);
  const Int bytes = space == MemorySpace::Host ? 0 : bytes_of(type, chip_);
  if (bytes == 0) {
    return allocate(std::move(type), address);
  }

  const std::shared_ptr<Buffer> buffer = banks(space).allocator.find(address);
  if (!buffer || buffer->bytes != bytes) {
    fail("there is no live buffer of ", bytes, " bytes at address ", address, " of ",
         to_string(space), " to overwrite; compile the model again");
  }
  buffer->is_overwritten = true;
  return Tensor(std::make_shared<Storage>(chip_, std::move(type), buffer));
}

Tensor Memories::state(TensorType type, Int address) {
  if (memory_space(*type.layout) != MemorySpace::Dram) {
    fail("state must lie in DRAM; compile the model again");
  }
  const Tensor tensor = reserve(std::move(type), address);
  tensor.storage().buffer()->is_state = true;
  return tensor;
}

Tensor Memories::reserve(TensorType type, std::optional<Int> address) {
  const MemorySpace space = memory_space(*type.layout);
  Banks& memory = banks(space);
  const Int bytes = bytes_of(type, chip_);
  const auto buffer = std::make_shared<Buffer>(
      Buffer{space, address ? *address : memory.allocator.first_fit(bytes), bytes});
  const bool is_inside =
      memory.allocator.begin() <= buffer->address && buffer->address < memory.allocator.end();
  buffer->first_bank = bytes > 0 && is_inside ? memory.at(0, buffer->address) : nullptr;
  buffer->bank_stride = memory.stride;
  buffer->chip_stride = memory.stride * memory.count;
  Tensor tensor(std::make_shared<Storage>(chip_, std::move(type), buffer));

  memory.allocator.reserve(buffer);
  return tensor;
}

Tensor Memories::allocate_on_host(TensorType type) {
  if (mode_ == Mode::DryRun) {
    return host_tensor(HostArray::borrow(type.shape, type.element, nullptr));
  }
  const auto idle = std::ranges::find_if(host_results_, [&](const HostArray& array) {
    return array.is_sole_owner() && array.shape() == type.shape && array.element() == type.element;
  });
  const bool reuses = idle != host_results_.end();
  const HostArray array = reuses ? *idle : HostArray::allocate(type.shape, type.element);
  if (!reuses) {
    host_results_.push_back(array);
  }
  ++host_results_in_run_;
  return host_tensor(array);
}

Tensor Memories::weight(TensorType type, Int address) {
  const Int bytes = bytes_of(type, chip_);
  if (memory_space(*type.layout) != MemorySpace::Dram || address < 0 ||
      address % chip_.alignment != 0 || address > weight_bytes_ - bytes) {
    fail("a weight of ", bytes, " bytes at address ", address, " must be aligned and lie in the ",
         weight_bytes_, " bytes of DRAM that the plan gives to weights; compile the model again");
  }
  const bool has_data = mode_ != Mode::DryRun && bytes > 0;
  if (has_data && weights_.common.first_bank == nullptr) {
    fail("a weight is used before the weights are mapped; call map_weights first");
  }

  const auto buffer = std::make_shared<Buffer>(Buffer{MemorySpace::Dram, address, bytes});
  buffer->is_weight = true;
  buffer->is_finite = weights_.are_finite;
  if (has_data) {
    for (int chip = 0; chip < chips_ && !weights_.shards.empty(); ++chip) {
      buffer->shards.push_back(image_of_weight(*buffer, first_chip_ + chip));
    }
    const BankImages first = image_of_weight(*buffer, first_chip_);
    buffer->first_bank = const_cast<std::byte*>(first.first_bank);
    buffer->bank_stride = first.bank_stride;
  }

  const auto storage = std::make_shared<Storage>(chip_, std::move(type), buffer);
  if (has_data && storage->is_tiled() && storage->geometry().rows > 1) {
    if (const auto previous = std::exchange(latest_matrix_, buffer)) {
      previous->next_matrix = storage;
    }
  }
  return Tensor(storage);
}

BankImages Memories::image_of_weight(const Buffer& weight, int chip) const {
  const auto shard = weights_.shards.find({weight.address, chip});
  if (shard == weights_.shards.end()) {
    return {weights_.common.first_bank + weight.address, weights_.common.bank_stride};
  }
  if (std::cmp_not_equal(shard->second.bank_stride, weight.bytes)) {
    fail("the weight at address ", weight.address, " takes ", weight.bytes,
         " bytes of each bank, but its shard in weights.bin has ", shard->second.bank_stride,
         "; compile the model again");
  }
  return shard->second;
}

Tensor Memories::host_tensor(HostArray array) const {
  TensorType type{array.shape(), array.element(), kHostLayout};
  const auto buffer = std::make_shared<Buffer>();
  buffer->first_bank = array.data();
  buffer->host = std::move(array);
  return Tensor(std::make_shared<Storage>(chip_, std::move(type), buffer));
}

Tensor Memories::alias(const Tensor& tensor, TensorType type) const {
  return Tensor(std::make_shared<Storage>(chip_, std::move(type), tensor.storage().buffer()));
}

void Memories::free(const Tensor& tensor) {
  Buffer& buffer = *tensor.storage().buffer();
  if (buffer.is_weight || buffer.is_state) {
    fail("weights and state stay in DRAM and cannot be deallocated");
  }
  if (buffer.space == MemorySpace::Host) {
    buffer.is_live = false;
    return;
  }
  banks(buffer.space).allocator.release(buffer);
  poison(buffer);
}

void Memories::free_all() {
  dram_.allocator.release_all();
  l1_.allocator.release_all();

  // Two generations suffice: the one that the caller still holds, and the one before it.
  while (host_results_.size() > 2 * host_results_in_run_) {
    host_results_.pop_front();
  }
  host_results_in_run_ = 0;
}

Int Memories::reserve_working_buffers(Int bytes) const {
  const Int room = l1_.allocator.lowest_used() - chip_.l1_reserved_bytes;
  if (bytes > room) {
    fail("working buffers of ", bytes, " bytes do not fit the ", room,
         " bytes of L1 below the live tensors; use smaller buffers, or move tensors to DRAM");
  }
  return bytes + l1_.allocator.used_bytes();
}

void Memories::poison(const Buffer& buffer) {
  if (mode_ != Mode::Checked || buffer.bytes == 0) {
    return;
  }
  pool_.run(static_cast<int>(chips_ * banks(buffer.space).count), [&](int bank, int) {
    fill_with_poison(buffer.first_bank + bank * buffer.bank_stride, buffer.bytes);
  });
}

}  // namespace meshc

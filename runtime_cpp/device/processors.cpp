#include "device/processors.h"

#include "base/poison.h"
#include "device/fabric/peer_cores.h"
#include "device/memory/memories.h"
#include "device/timing/recorder.h"

namespace meshc {
namespace {

std::byte* working_memory(Device& device, const Workload& workload, int core, Arena& arena) {
  if (device.mode() == Mode::Checked) {
    std::byte* memory = device.memories().working_buffers(workload.chip_distance, core);
    fill_with_poison(memory, workload.bytes);
    return memory;
  }
  // Working buffers die with the op and no other core sees them, so the cores of one thread can
  // keep theirs in the same, cached, host memory.
  return device.mode() == Mode::Normal ? arena.take<std::byte>(workload.bytes) : nullptr;
}

}  // namespace

void Processors::run(Device& device, std::span<const Workload> chips,
                     const std::function<void(Core&)>& kernel) {
  const int turns = chips.empty() ? 0 : static_cast<int>(chips[0].assignments.size());
  const int tasks = static_cast<int>(chips.size()) * turns;

  const auto run_core = [&](int task, int thread) {
    arenas_[thread].clear();
    Core core = start_core(device, chips[task / turns], task % turns, thread);
    try {
      kernel(core);
    } catch (const Error& error) {
      const Fabric& fabric = device.fabric();
      fail_at(error, fabric.chips() > 1 ? text("chip ", fabric.name_of(core.chip()), ", ") : "",
              core.name());
    }
  };
  if (tasks > 1 && !chips[0].is_light) {
    return pool_.run(tasks, std::ref(run_core));
  }
  for (int task = 0; task < tasks; ++task) {
    run_core(task, 0);
  }
}

void Processors::run_peer_cores(Device& device, std::span<const Workload> chips,
                                const std::function<void(PeerCores&)>& kernel,
                                EthernetLoads& loads) {
  std::vector<EthernetLoads> loads_by_thread(threads(), EthernetLoads(device.fabric()));
  const auto run_peers = [&](int turn, int thread) {
    arenas_[thread].clear();
    std::deque<Core> cores;
    for (const Workload& workload : chips) {
      cores.push_back(start_core(device, workload, turn, thread));
    }
    PeerCores peers(device.hosts(), cores, loads_by_thread[thread]);
    kernel(peers);
  };

  // Processes that make all transfers in one order can never wait for each other in a circle.
  const auto turns = static_cast<int>(chips[0].assignments.size());
  if (device.hosts().are_several()) {
    for (int turn = 0; turn < turns; ++turn) {
      run_peers(turn, 0);
    }
  } else {
    pool_.run(turns, run_peers);
  }

  for (const EthernetLoads& part : loads_by_thread) {
    loads.add(part);
  }
}

Core Processors::start_core(Device& device, const Workload& workload, int turn, int thread) {
  Arena& arena = arenas_[thread];
  std::byte* memory = working_memory(device, workload, workload.assignments[turn].core, arena);
  return Core(device.chip(), device.mode(), workload, turn, memory, arena,
              device.recorder().of(workload.chip).ledger(thread), thread);
}

}  // namespace meshc

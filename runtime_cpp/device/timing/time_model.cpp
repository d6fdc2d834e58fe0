#include "device/timing/time_model.h"

namespace meshc {

Estimate estimate_time(const Chip& chip, const Mesh& mesh, const OpStatistics& op) {
  const Load& load = op.load;
  Estimate time;
  auto& parts = time.parts;
  parts[kLaunch] = starting_ns(chip, load);
  parts[kCompute] = compute_ns(chip, load);
  parts[kMovers] = mover_ns(chip, load);
  parts[kNoc] = noc_link_ns(chip, load.link_bytes);
  parts[kDram] = dram_read_ns(chip, load) + dram_write_ns(chip, load);
  parts[kPcie] = pcie_ns(chip, load);

  const Exchange& exchange = op.exchange;
  const Int hops = std::ssize(exchange.steps);
  const double bytes = op.counters.busiest_ethernet_bytes;
  if (hops == 0) {
    time.ns = op_ns(chip, load);
  } else if (exchange.topology) {
    const double filling = filling_ns(chip, mesh, op.op, exchange.links, hops, bytes);
    const double streaming =
        streaming_ns(chip, mesh, op.op, *exchange.topology, exchange.links, hops, bytes);
    parts[kLaunch] = collective_timing(chip.timing, op.op).setup_ns;
    parts[kEthernet] = filling + streaming;
    time.ns = collective_op_ns(chip, load, op.op, filling, streaming);
  } else {
    parts[kEthernet] = relay_ns(mesh, exchange.links, hops, bytes);
    time.ns = relayed_op_ns(chip, load, parts[kEthernet]);
  }
  return time;
}

}  // namespace meshc

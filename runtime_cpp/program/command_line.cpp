#include "program/command_line.h"

#include <sys/stat.h>

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <exception>
#include <new>

#include "device/fabric/hosts.h"
#include "program/file_claims.h"
#include "program/flags.h"
#include "program/generation.h"
#include "program/npy.h"
#include "program/ports.h"
#include "program/session.h"
#include "program/statistics_json.h"
#include "program/trace_json.h"

namespace meshc {
namespace {

constexpr int kRefused = 2;

void print(std::FILE* stream, const std::string& message) {
  std::fwrite(message.data(), 1, message.size(), stream);
}

std::string path_of(const std::string& folder, const Port& port) {
  return text(folder, folder.ends_with('/') ? "" : "/", npy_file_name(port.name));
}

/// The state that outputs overwrite, or else the resident inputs.
std::vector<Port> state_ports(const Program& program, bool is_overwritten) {
  std::vector<Port> ports;
  for (const State& state : program.state) {
    if (state.output.empty() != is_overwritten) {
      ports.push_back(state.port);
    }
  }
  return ports;
}

/// Several tensors of the state may follow one output, which is then listed once.
std::vector<Port> final_state_ports(const Program& program) {
  std::vector<Port> ports;
  for (const State& state : program.state) {
    if (!state.output.empty() && std::ranges::count(ports, state.output, &Port::name) == 0) {
      ports.push_back({state.output, state.port.shape, state.port.element});
    }
  }
  return ports;
}

std::vector<Port> joined(std::vector<Port> first, const std::vector<Port>& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

/// The files that a run reads. Those of the state may be missing.
std::vector<Port> input_files(const Program& program, const Flags& flags) {
  std::vector<Port> ports =
      joined(find_function(program, flags.entry).inputs, state_ports(program, false));
  for (const Port& port : state_ports(program, true)) {
    struct stat status = {};
    if (!flags.inputs.empty() && lstat(path_of(flags.inputs, port).c_str(), &status) == 0) {
      ports.push_back(port);
    }
  }
  return ports;
}

std::vector<Port> output_files(const Program& program, const Flags& flags) {
  return joined(find_function(program, flags.entry).outputs, final_state_ports(program));
}

void print_help(const Program& program, const char* executable) {
  std::string help = text("Usage: ", executable, " --inputs DIR --outputs DIR [OPTIONS]\n\nRuns ",
                          program.name, " on an emulated ", program.target, ".\n");
  if (program.decoder) {
    help = text("Usage: ", executable, " --tokens ID,ID,... [OPTIONS]\n\nGenerates token ids with ",
                program.name, " on an emulated ", program.target, ", within a context of ",
                program.decoder->context, ".\n\n", kGenerationHelp);
    print(stdout, text(help, "\n", kFlagsHelp));
    return;
  }

  const auto add = [&help](const std::string& heading, const std::vector<Port>& ports) {
    help += text("\n", heading, ":\n");
    for (const Port& port : ports) {
      help += text("  ", npy_file_name(port.name), "  ", describe(port.element, port.shape), "\n");
    }
  };

  for (const Function& function : program.functions) {
    const std::string of = program.functions.size() > 1 ? " of --entry " + function.name : "";
    add("Inputs" + of, function.inputs);
    add("Outputs" + of, function.outputs);
  }
  if (const std::vector<Port> resident = state_ports(program, false); !resident.empty()) {
    add("Resident inputs, uploaded once", resident);
  }
  if (const std::vector<Port> state = state_ports(program, true); !state.empty()) {
    add("State, which starts as these inputs, or as zeros without them", state);
    add("Outputs that hold the state after the last run", final_state_ports(program));
  }
  if (!program.specialised_inputs.empty()) {
    help += "\nSpecialised on these values, and takes no others:\n";
  }
  for (const SpecialisedInput& input : program.specialised_inputs) {
    help += text("  ", npy_file_name(input.name), "  ", input.value, "\n");
  }
  print(stdout, text(help, "\n", kFlagsHelp));
}

/// Names every missing file at once.
void check_input_folder(const std::vector<Port>& ports, const std::string& folder) {
  struct stat status = {};
  if (folder.empty()) {
    fail("give --inputs DIR, a folder with NAME.npy for ", describe(ports), "; or try --dry-run");
  }
  if (stat(folder.c_str(), &status) != 0 || !S_ISDIR(status.st_mode)) {
    fail(folder, " is not a folder; give --inputs a folder with NAME.npy for ", describe(ports),
         folder.ends_with(".npz") ? " (unzip the .npz to get one)" : "");
  }

  std::string missing;
  for (const Port& port : ports) {
    if (stat(path_of(folder, port).c_str(), &status) != 0) {
      missing += text("\n  ", path_of(folder, port), " for ", describe({port}));
    }
  }
  if (!missing.empty()) {
    fail("input files are missing; write them with numpy.save:", missing);
  }
}

NamedArrays read_inputs(const std::vector<Port>& ports, const std::string& folder) {
  if (!ports.empty()) {
    check_input_folder(ports, folder);
  }

  NamedArrays inputs;
  for (const Port& port : ports) {
    const HostArray array = read_npy(path_of(folder, port));
    inputs[port.name] = convert_input(port, array);

    if (array.element() != port.element) {
      print(stderr, text("note: input '", port.name, "' was converted from ",
                         to_string(array.element()), " to ", to_string(port.element), "\n"));
    }
  }
  return inputs;
}

/// Refuses an output that would replace a file that the run needs, or another output.
void check_outputs(const Program& program, const std::string& weights_path,
                   const std::vector<std::string>& program_files, const Flags& flags) {
  FileClaims claims;
  claims.add_input(executable_path());
  claims.add_input(weights_path);
  for (const std::string& path : program_files) {
    claims.add_input(path);
  }
  if (!flags.inputs.empty()) {
    for (const Port& port : input_files(program, flags)) {
      claims.add_input(path_of(flags.inputs, port));
    }
  }

  if (!flags.outputs.empty() && flags.run.mode != Mode::DryRun) {
    claims.add_output(flags.outputs, "--outputs");
    for (const Port& port : output_files(program, flags)) {
      claims.add_output(path_of(flags.outputs, port), text("output '", port.name, "'"));
    }
  }
  if (!flags.stats.empty()) {
    claims.add_output(flags.stats, "--stats");
  }
  if (!flags.trace.empty()) {
    claims.add_output(flags.trace, "--trace");
  }
}

void add_outputs(FileBatch& files, const std::vector<Port>& ports, const NamedArrays& outputs,
                 const std::string& folder) {
  for (const Port& port : ports) {
    const HostArray& array = outputs.at(port.name);
    const std::string_view bytes(reinterpret_cast<const char*>(array.data()), array.size_bytes());
    files.add(path_of(folder, port), {npy_header(array), bytes});
  }
}

/// For a run that was asked to write nothing.
void print_summary(const Counters& total, double host_ms) {
  print(stdout,
        text(total.cores_used, " cores, ", total.l1_peak_bytes, " bytes of L1 in the fullest, ",
             total.dram_bytes, " bytes through DRAM, ", total.noc_bytes, " over the NoC\n"));
  if (total.chips_used > 1) {
    print(stdout,
          text(total.chips_used, " chips, ", total.ethernet_bytes, " bytes over Ethernet\n"));
  }
  std::printf("%.1f us on the device (estimated), %.3f ms on the host\n", total.device_ns / 1000,
              host_ms);
}

bool is_first_process(const Flags& flags) {
  return flags.run.transport == nullptr || flags.run.transport->process() == 0;
}

/// What --stats and --trace ask for. All processes gather it together.
class Records {
 public:
  Records(Session& session, const Flags& flags, const std::vector<double>& host_ms)
      : flags_(flags),
        statistics_(flags.stats.empty() ? "" : statistics_json(session, host_ms)),
        trace_(flags.trace.empty() ? "" : trace_json(session)) {}

  void add_to(FileBatch& files) const {
    if (!flags_.stats.empty()) {
      files.add(flags_.stats, {statistics_});
    }
    if (!flags_.trace.empty()) {
      files.add(flags_.trace, {trace_});
    }
  }

 private:
  const Flags& flags_;
  std::string statistics_;
  std::string trace_;
};

void run(const Program& program, const std::string& weights_path, const Flags& flags) {
  const bool has_data = flags.run.mode != Mode::DryRun;
  NamedArrays inputs =
      has_data ? read_inputs(input_files(program, flags), flags.inputs) : NamedArrays();

  Session session(program, weights_path, flags.run);
  for (const State& state : program.state) {
    if (const auto given = inputs.extract(state.port.name)) {
      session.write_state(given.key(), given.mapped());
    }
  }

  NamedArrays outputs;
  std::vector<double> host_ms;
  for (int i = 0; i < flags.repeat; ++i) {
    outputs.clear();
    outputs = session.run(flags.entry, inputs);
    host_ms.push_back(session.host_ms());
  }

  const bool writes_outputs = has_data && !flags.outputs.empty();
  const bool writes_statistics = !flags.stats.empty();
  const bool writes_trace = !flags.trace.empty();
  const bool summarises = !writes_outputs && !writes_statistics && !writes_trace;

  // All processes gather the results together, and the first one writes them.
  session.hosts().agree_on(text("the end of ", program.name, " with the weights ",
                                program.weights_fingerprint, writes_statistics ? ", --stats" : "",
                                writes_trace ? ", --trace" : "",
                                writes_outputs ? ", --outputs" : ""));
  for (const State& state : program.state) {
    if (writes_outputs && !state.output.empty()) {
      outputs[state.output] = session.read_state(state.port.name);
    }
  }
  const Records records(session, flags, host_ms);
  const Counters total = summarises ? session.statistics().total : Counters();
  if (!is_first_process(flags)) {
    return;
  }

  FileBatch files;
  if (writes_outputs) {
    add_outputs(files, output_files(program, flags), outputs, flags.outputs);
  }
  records.add_to(files);
  files.commit();

  if (summarises) {
    print_summary(total, std::ranges::min(host_ms));
  }
}

void run_generation(const Program& program, const std::string& weights_path, const Flags& flags) {
  if (flags.prompts.empty()) {
    fail("give a prompt as --tokens ID,ID,...; see --help");
  }
  if (flags.run.mode == Mode::DryRun || flags.repeat > 1 || !flags.entry.empty() ||
      !flags.inputs.empty() || !flags.outputs.empty()) {
    fail("--tokens generates; leave out --entry, --inputs, --outputs, --repeat and --dry-run");
  }

  Session session(program, weights_path, flags.run);
  std::string lines;
  for (const Tokens& answer : generate(session, flags.prompts, flags.max_new_tokens)) {
    for (std::size_t i = 0; i < answer.size(); ++i) {
      lines += text(answer[i], i + 1 < answer.size() ? "," : "\n");
    }
  }

  session.hosts().agree_on(text("the end of ", program.name, flags.stats.empty() ? "" : ", --stats",
                                flags.trace.empty() ? "" : ", --trace"));
  const Records records(session, flags, {session.host_ms()});
  if (is_first_process(flags)) {
    print(stdout, lines);
    FileBatch files;
    records.add_to(files);
    files.commit();
  }
}

}  // namespace

int run_command_line(const Program& program, const std::string& weights_path, int argc, char** argv,
                     Connect connect, const std::vector<std::string>& program_files) {
  // A limit on file size should be a failed write, which is cleaned up, rather than a crash.
  std::signal(SIGXFSZ, SIG_IGN);

  std::unique_ptr<Transport> transport;
  try {
    Flags flags = parse_flags({argv + std::min(argc, 1), argv + argc});
    if (flags.help) {
      print_help(program, argv[0]);
    } else {
      transport = connect != nullptr ? connect(flags) : nullptr;
      flags.run.transport = transport.get();
      check_outputs(program, weights_path, program_files, flags);
      const bool generates = !flags.prompts.empty() || (program.decoder && flags.entry.empty());
      (generates ? run_generation : run)(program, weights_path, flags);
    }
    if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0) {
      fail("cannot write to the standard output; make room there, or send it elsewhere");
    }
    return 0;
  } catch (const std::bad_alloc&) {
    print(stderr, "error: the host is out of memory; free some, or use smaller shapes\n");
  } catch (const std::exception& error) {
    print(stderr, text("error: ", error.what(), "\n"));
  }

  if (transport && transport->processes() > 1) {
    transport->abort(kRefused);
  }
  return kRefused;
}

}  // namespace meshc

#include "flatbuffer/c_api.h"

#include <algorithm>
#include <chrono>
#include <exception>
#include <memory>
#include <new>
#include <set>

#include "flatbuffer/loader.h"
#include "flatbuffer/plugin.h"
#include "flatbuffer/reader.h"
#include "program/ports.h"
#include "program/session.h"
#include "program/statistics_json.h"
#include "program/trace_json.h"

using namespace meshc;

namespace meshc {

/// Asks a run's caller now and then whether it should go on.
class StopCheck {
 public:
  void begin_run(int (*should_stop)()) {
    should_stop_ = should_stop;
    due_ = Clock::now() + kInterval;
  }

  void before_op() {
    if (should_stop_ == nullptr || Clock::now() < due_) {
      return;
    }
    if (should_stop_() != 0) {
      fail_external("the run was stopped by its caller");
    }
    due_ = Clock::now() + kInterval;
  }

 private:
  using Clock = std::chrono::steady_clock;

  // Seldom, because Python's answer waits for the GIL.
  static constexpr std::chrono::milliseconds kInterval{100};

  int (*should_stop_)() = nullptr;
  Clock::time_point due_;
};

}  // namespace meshc

struct meshc_session {
  meshc_session(const char* path, RunOptions options)
      : session(flatbuffer::load_program(path, [this] { stop_check.before_op(); }),
                flatbuffer::weights_beside(path), options) {
    for (const State& each : session.program().state) {
      state.push_back(each.port);
      state_outputs.push_back({each.output, each.port.shape, each.port.element});
    }
  }

  StopCheck stop_check;
  Session session;
  const Function* function = &session.program().functions[0];
  std::vector<Port> state;
  std::vector<Port> state_outputs;
  std::string json = {};
};

struct meshc_buffer {
  HostArray array;
};

namespace {

/// Runs an action and returns its error message, since no exception may cross into C.
template <class Action>
const char* attempt(Action action) noexcept {
  thread_local std::string message;
  try {
    action();
    return nullptr;
  } catch (const std::bad_alloc&) {
    return "the host is out of memory; free some, or use smaller shapes";
  } catch (const std::exception& error) {
    message = error.what();
    return message.c_str();
  }
}

const std::vector<Port>& ports_of(const meshc_session* session, meshc_side side) {
  return side == MESHC_INPUTS    ? session->function->inputs
         : side == MESHC_OUTPUTS ? session->function->outputs
         : side == MESHC_STATE   ? session->state
                                 : session->state_outputs;
}

NamedArrays borrow_inputs(const std::vector<Port>& ports, const meshc_array* arrays) {
  NamedArrays inputs;
  for (const Port& port : ports) {
    const auto [element, shape, rank, data] = *arrays++;
    const ElementType type = flatbuffer::element_type_named(element);
    inputs[port.name] = convert_input(port, HostArray::borrow({shape, shape + rank}, type, data));
  }
  return inputs;
}

HostArray copy_of(const HostArray& array) {
  HostArray copy = HostArray::allocate(array.shape(), array.element());
  std::copy_n(array.data(), array.size_bytes(), copy.data());
  return copy;
}

/// Gives the outputs to the caller. Only an input, or a tensor that is returned twice, is copied.
void hand_over(const std::vector<Port>& ports, const NamedArrays& inputs,
               const NamedArrays& results, meshc_buffer** outputs) {
  std::set<const std::byte*> taken;
  for (const auto& input : inputs) {
    taken.insert(input.second.data());
  }

  std::vector<std::unique_ptr<meshc_buffer>> buffers;
  for (const Port& port : ports) {
    const HostArray& array = results.at(port.name);
    if (array.shape() != port.shape || array.element() != port.element) {
      fail("output '", port.name, "' is not of the type that the program declares");
    }
    const bool is_shared = !taken.insert(array.data()).second;
    buffers.emplace_back(new meshc_buffer{is_shared ? copy_of(array) : array});
  }

  for (auto& buffer : buffers) {
    *outputs++ = buffer.release();
  }
}

}  // namespace

const char* meshc_plugin_for(const char* path, const char** plugin) {
  thread_local std::optional<std::string> found;
  return attempt([&] {
    found = flatbuffer::plugin_for(path);
    *plugin = found ? found->c_str() : nullptr;
  });
}

const char* meshc_open(const char* path, int threads, meshc_mode mode, meshc_session** session) {
  return attempt([&] {
    const RunOptions options = {.threads = threads,
                                .mode = mode & MESHC_CHECKED   ? Mode::Checked
                                        : mode & MESHC_DRY_RUN ? Mode::DryRun
                                                               : Mode::Normal,
                                .lanes = (mode & MESHC_LANES) != 0};
    *session = new meshc_session(path, options);
  });
}

void meshc_close(meshc_session* session) {
  delete session;
}

size_t meshc_function_count(const meshc_session* session) {
  return session->session.program().functions.size();
}

const char* meshc_select_function(meshc_session* session, size_t index, const char** name) {
  return attempt([&] {
    session->function = &session->session.program().functions.at(index);
    *name = session->function->name.c_str();
  });
}

size_t meshc_port_count(const meshc_session* session, meshc_side side) {
  return ports_of(session, side).size();
}

meshc_port meshc_port_at(const meshc_session* session, meshc_side side, size_t index) {
  const Port& port = ports_of(session, side)[index];
  const char* element = facts_of(port.element).spelling.data();
  return {port.name.data(), port.name.size(), {element, port.shape.data(), port.shape.size(), {}}};
}

const char* meshc_run(meshc_session* session, const meshc_array* inputs, meshc_buffer** outputs) {
  return meshc_run_until(session, inputs, outputs, nullptr);
}

const char* meshc_run_until(meshc_session* session, const meshc_array* inputs,
                            meshc_buffer** outputs, int (*should_stop)(void)) {
  return attempt([&] {
    session->stop_check.begin_run(should_stop);
    if (session->session.mode() == Mode::DryRun) {
      session->session.run(session->function->name, {});
      return;
    }
    const NamedArrays named = borrow_inputs(ports_of(session, MESHC_INPUTS), inputs);
    hand_over(ports_of(session, MESHC_OUTPUTS), named,
              session->session.run(session->function->name, named), outputs);
  });
}

const char* meshc_write_state(meshc_session* session, size_t index, const meshc_array* array) {
  return attempt([&] {
    const Port& port = session->state.at(index);
    session->session.write_state(port.name, borrow_inputs({port}, array).at(port.name));
  });
}

const char* meshc_read_state(meshc_session* session, size_t index, meshc_buffer** buffer) {
  return attempt([&] {
    *buffer = new meshc_buffer{session->session.read_state(session->state.at(index).name)};
  });
}

const char* meshc_assume_position(meshc_session* session, int64_t position) {
  return attempt([&] { session->session.assume_position(position); });
}

void* meshc_buffer_data(const meshc_buffer* buffer) {
  return buffer->array.data();
}

void meshc_buffer_free(meshc_buffer* buffer) {
  delete buffer;
}

const char* meshc_statistics(meshc_session* session, const char** json) {
  return attempt([&] {
    session->json = statistics_json(session->session, {session->session.host_ms()});
    *json = session->json.c_str();
  });
}

const char* meshc_trace(meshc_session* session, const char** json) {
  return attempt([&] {
    session->json = trace_json(session->session);
    *json = session->json.c_str();
  });
}

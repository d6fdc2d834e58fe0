// Runs a .mfb file from C, or from any language that can call C. Python's `meshc.compile` does.
//
// A function that can fail returns NULL on success, and otherwise a message that is valid until the
// thread's next call. A session serves one thread at a time, and can run again after a failure.
#pragma once

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct meshc_session meshc_session;

/// Keeps the bytes of one output alive, also after its session is closed.
typedef struct meshc_buffer meshc_buffer;

/// How a session runs. MESHC_LANES may be added to either of the first two.
typedef enum { MESHC_NORMAL, MESHC_CHECKED, MESHC_DRY_RUN, MESHC_LANES = 4 } meshc_mode;

/// A list of ports. The last two list the same tensors: by the name of the input that stays on the
/// device, and by that of the output which overwrites it. A resident input has an empty one.
typedef enum { MESHC_INPUTS, MESHC_OUTPUTS, MESHC_STATE, MESHC_STATE_OUTPUTS } meshc_side;

/// A row-major array. Its element type is spelled as in the IR, such as "f32" or "i64".
typedef struct {
  const char* element;
  const int64_t* shape;
  size_t rank;
  void* data;
} meshc_array;

/// An input or output. Its array has no data, and its pointers last as long as the session.
typedef struct {
  const char* name;
  size_t name_bytes;
  meshc_array type;
} meshc_port;

/// A program with custom ops must be opened and run by its plug-in, a library that has all of these
/// functions too. Gives that library's path, valid until the thread's next call, or else NULL.
const char* meshc_plugin_for(const char* path, const char** plugin);

/// Loads a program and the weights.bin beside it. With 0 threads it takes one per processor.
const char* meshc_open(const char* path, int threads, meshc_mode mode, meshc_session** session);
void meshc_close(meshc_session* session);

size_t meshc_function_count(const meshc_session* session);

/// Makes the inputs, outputs and runs from here on those of a function, and gives its name, which
/// lasts as long as the session. A new session has selected the first.
const char* meshc_select_function(meshc_session* session, size_t index, const char** name);

size_t meshc_port_count(const meshc_session* session, meshc_side side);
meshc_port meshc_port_at(const meshc_session* session, meshc_side side, size_t index);

/// Takes an array for each input and gives a buffer for each output, in the order of the ports.
/// The buffers share no bytes with the inputs or each other. A dry run uses neither list.
const char* meshc_run(meshc_session* session, const meshc_array* inputs, meshc_buffer** outputs);

/// Runs like `meshc_run`, but between ops and at most ten times a second calls `should_stop` on the
/// calling thread, and fails if that gives other than 0. `should_stop` may be NULL.
const char* meshc_run_until(meshc_session* session, const meshc_array* inputs,
                            meshc_buffer** outputs, int (*should_stop)(void));

/// Uploads and downloads a whole tensor of the state, by its position in MESHC_STATE.
const char* meshc_write_state(meshc_session* session, size_t index, const meshc_array* array);
const char* meshc_read_state(meshc_session* session, size_t index, meshc_buffer** buffer);

/// Makes later dry runs take each sequence to have `position` tokens in its cache already.
const char* meshc_assume_position(meshc_session* session, int64_t position);

void* meshc_buffer_data(const meshc_buffer* buffer);
void meshc_buffer_free(meshc_buffer* buffer);

/// The last run's statistics as JSON, which is valid until the next call on this session.
const char* meshc_statistics(meshc_session* session, const char** json);

/// The last run's estimated timeline as JSON for Perfetto, valid until the session's next call.
const char* meshc_trace(meshc_session* session, const char** json);

#ifdef __cplusplus
}
#endif

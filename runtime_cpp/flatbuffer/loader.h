// Loads a .mfb file as the same `Program` that emitted C++ defines. docs/reference/flatbuffer.md
// has the format.
#pragma once

#include <functional>
#include <string>

#include "flatbuffer/reader.h"
#include "program/program.h"

namespace meshc::flatbuffer {

/// Reads a program from a file's bytes, with the ops that are registered so far.
Program parse_program(std::string_view bytes);

/// Verifies the file and reads all of it, so the program does not need it afterwards. A run calls
/// `before_op` ahead of each op, which may throw to end it.
Program load_program(const std::string& path, std::function<void()> before_op = {});

/// Verifies the file, and lends its program's table. Errors lead with the path.
void with_program(const std::string& path, const std::function<void(Table&)>& use);

/// Where a program's weights are: in weights.bin, in the same folder.
std::string weights_beside(const std::string& path);

}  // namespace meshc::flatbuffer

// The file that --stats writes. docs/reference/emitted-program.md has the format.
#pragma once

#include <string>
#include <vector>

#include "program/session.h"

namespace meshc {

/// The counters of the session's last run, with the wall time of each run that is to be listed.
std::string statistics_json(Session& session, const std::vector<double>& host_ms);

}  // namespace meshc

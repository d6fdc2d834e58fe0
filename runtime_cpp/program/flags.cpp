#include "program/flags.h"

#include <charconv>
#include <limits>
#include <optional>

namespace meshc {

const std::string_view kFlagsHelp = R"(Options:
  --inputs DIR   Read each input from DIR/NAME.npy.
  --outputs DIR  Write each output to DIR/NAME.npy.
  --stats FILE   Write counters and times as JSON.
  --trace FILE   Write the estimated timeline of chips, cores and links, for Perfetto.
  --threads N    Emulate the cores on N host threads (default: one per processor).
  --entry NAME   Run this function of a program that has several.
  --repeat N     Run N times, each on the state that the last one left, and list their times.
  --checked      Copy every transfer, poison padding and freed memory, and check each access.
  --lanes        Run matrix intrinsics lane by lane.
  --dry-run      Count without computing. Needs neither inputs nor weights, and writes no outputs.
  --position N   In a dry run, take each sequence to have N tokens in its cache already.
  --timeout N    Under mpiexec, give up on a process that is silent for N seconds (default: 60).
  --help         Show this message.
)";

const std::string_view kGenerationHelp =
    R"(Generation is greedy, and prints a line of ids for each prompt:
  --tokens ID,ID,...  One user's prompt. Repeat it for each user of the batch.
  --max-new-tokens N  Stop after N tokens, if no stop token comes first (default: 128).
With --entry prefill or decode, it runs that function on the files of --inputs instead.
)";

namespace {

constexpr int kMostThreads = 1024;
constexpr int kMostRepeats = 10'000'000;
constexpr int kMostSeconds = 10'000'000;

/// Walks through the arguments one flag at a time.
class FlagReader {
 public:
  explicit FlagReader(std::span<char* const> arguments) : rest_(arguments) {}

  bool next() {
    if (attached_) {
      fail(flag_, " takes no value; leave out '=", *attached_, "'");
    }
    if (rest_.empty()) {
      return false;
    }

    const std::string_view argument = take();
    const std::size_t equals = argument.find('=');
    flag_ = argument.substr(0, equals);
    if (equals != argument.npos) {
      attached_ = argument.substr(equals + 1);
    }
    return true;
  }

  std::string_view flag() const { return flag_; }

  std::string_view value() {
    const bool follows = !rest_.empty() && !std::string_view(rest_.front()).starts_with("--");
    const std::string_view value = attached_ ? *attached_ : follows ? take() : "";
    attached_.reset();

    if (value.empty()) {
      fail(flag_, " needs a value; see --help");
    }
    return value;
  }

  int count(int most, int least = 1) {
    const std::string_view digits = value();
    const char* const end = digits.data() + digits.size();

    int count = -1;
    if (std::from_chars(digits.data(), end, count).ptr != end || count < least || count > most) {
      fail(flag_, " takes a whole number from ", least, " to ", most, ", not '", digits, "'");
    }
    return count;
  }

  /// Numbers with commas or spaces between them, as Python prints a list.
  std::vector<std::int32_t> token_ids() {
    constexpr std::string_view kBetween = ", []\t\r\n";
    const std::string_view list = value();

    std::vector<std::int32_t> ids;
    for (std::size_t at = 0; (at = list.find_first_not_of(kBetween, at)) != list.npos;) {
      const std::string_view word = list.substr(at, list.find_first_of(kBetween, at) - at);
      const char* const end = word.data() + word.size();
      if (std::from_chars(word.data(), end, ids.emplace_back()) !=
          std::from_chars_result{end, {}}) {
        fail(flag_, " takes token ids such as 1,22,7, not '", word, "'");
      }
      at += word.size();
    }
    return ids;
  }

 private:
  std::string_view take() {
    const std::string_view argument = rest_.front();
    rest_ = rest_.subspan(1);
    return argument;
  }

  std::span<char* const> rest_;
  std::string_view flag_;
  std::optional<std::string_view> attached_;
};

void set_mode(RunOptions& options, Mode mode) {
  if (options.mode != Mode::Normal && options.mode != mode) {
    fail("--checked watches the data, and --dry-run leaves it out; give only one of them");
  }
  options.mode = mode;
}

}  // namespace

Flags parse_flags(std::span<char* const> arguments) {
  Flags flags;

  for (FlagReader reader(arguments); reader.next();) {
    const std::string_view flag = reader.flag();
    if (flag == "--inputs") {
      flags.inputs = reader.value();
    } else if (flag == "--outputs") {
      flags.outputs = reader.value();
    } else if (flag == "--entry") {
      flags.entry = reader.value();
    } else if (flag == "--stats") {
      flags.stats = reader.value();
    } else if (flag == "--trace") {
      flags.trace = reader.value();
    } else if (flag == "--tokens") {
      flags.prompts.push_back(reader.token_ids());
    } else if (flag == "--max-new-tokens") {
      flags.max_new_tokens = reader.count(std::numeric_limits<int>::max());
    } else if (flag == "--threads") {
      flags.run.threads = reader.count(kMostThreads);
    } else if (flag == "--repeat") {
      flags.repeat = reader.count(kMostRepeats);
    } else if (flag == "--timeout") {
      flags.timeout_s = reader.count(kMostSeconds);
    } else if (flag == "--position") {
      flags.run.assumed_position = reader.count(std::numeric_limits<int>::max(), 0);
    } else if (flag == "--checked") {
      set_mode(flags.run, Mode::Checked);
    } else if (flag == "--lanes") {
      flags.run.lanes = true;
    } else if (flag == "--dry-run") {
      set_mode(flags.run, Mode::DryRun);
    } else if (flag == "--help" || flag == "-h") {
      flags.help = true;
    } else {
      fail("there is no option '", flag, "'; see --help");
    }
  }
  return flags;
}

}  // namespace meshc

#pragma once

#include "batch/runner.h"

/// These functions format the documents that `--json` prints and the server sends. Each document is one line,
/// with no trailing newline.
namespace batch::app {

std::string to_json(const Run& run);
std::string to_json(const StepReport& step);
std::string to_json(const DeadLetter& dead_letter);
std::string to_json(const std::vector<StepPreview>& steps);
std::string to_json(const std::vector<Sample>& timeline);
std::string to_json(const LockHolder& holder);
/// Returns a JSON array of `documents`, one on each line.
std::string to_json_array(const Names& documents);
/// Returns a JSON object that maps the column names of `row` to scalar values.
std::string to_json(const Row& row);

}  // namespace batch::app

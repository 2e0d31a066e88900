#pragma once

#include <cstdio>
#include <string>
#include <string_view>

#include "batch/run.h"

namespace batch::cli {

/// Wraps stdout or stderr and detects its terminal capabilities.
class Terminal {
public:
    explicit Terminal(std::FILE* stream);

    /// Returns whether the stream is a terminal that supports cursor movement.
    bool is_interactive() const { return interactive_; }
    std::size_t get_width() const;

    void print(std::string_view text) const;

    std::string format_bold(std::string_view text) const { return apply_style("1", text); }
    std::string format_dim(std::string_view text) const { return apply_style("2", text); }
    /// Returns `text` in the color of `status`.
    std::string format_with_status_color(Status status, std::string_view text) const;
    /// Returns a progress bar of `cell_count` cells, filled to `fraction`, which is between 0 and 1.
    std::string render_bar(double fraction, std::size_t cell_count) const;

private:
    std::string apply_style(const char* code, std::string_view text) const;

    std::FILE* stream_;
    bool interactive_;
    bool use_color_;
};

/// Returns the value of the environment variable `name`, or an empty string if it is not set.
std::string get_environment_variable(const char* name);

}  // namespace batch::cli

#pragma once

#include <string>
#include <vector>

#include "batch/options.h"

/// Describes the commands and options, for the manual page and the shell completion scripts.
namespace batch::cli {

struct OptionUsage {
    std::string name;  ///< Includes the leading dashes, unless the option is positional.
    std::string help;
    bool takes_value;
    bool required;
    bool repeats;
    Names choices;

    bool is_positional() const { return !name.starts_with("--"); }
};

struct CommandUsage {
    std::string name;
    std::string help;
    std::vector<OptionUsage> options;
};

struct Usage {
    std::string summary;
    std::vector<CommandUsage> commands;
    std::vector<OptionUsage> common_options;  ///< The options that every command accepts.
    Names exit_codes;                         ///< The descriptions, indexed by exit code.
};

Usage get_usage();

/// Returns the manual page in roff format.
std::string render_manual_page(const Usage& cli_usage);
/// Returns the completion script for `shell`, which is "bash", "zsh" or "fish".
std::string render_completion_script(const Usage& cli_usage, const std::string& shell);

}  // namespace batch::cli

#include <fmt/format.h>

#include "cli/usage.h"
#include "core/text.h"

namespace batch::cli {
namespace {

std::string escape_roff(std::string_view text) {
    std::string escaped = "\\&";
    for (const char character : text) {
        if (character == '-' || character == '\\') escaped += '\\';
        escaped += character;
    }
    return escaped;
}

std::string format_roff_entry(std::string_view term, std::string_view description) {
    return fmt::format(".TP\n\\fB{}\\fR\n{}\n", escape_roff(term), escape_roff(description));
}

std::string format_roff_options(const std::vector<OptionUsage>& options) {
    std::string text;
    for (const OptionUsage& option : options) {
        const std::string value = option.choices.empty() ? "VALUE" : join(option.choices, "|");
        const bool shows_value = option.takes_value && !option.is_positional();
        text += format_roff_entry(shows_value ? option.name + " " + value : option.name, option.help);
    }
    return text;
}

std::string format_synopsis(const CommandUsage& command) {
    std::string text = command.name;
    for (const OptionUsage& option : command.options) {
        if (!option.is_positional()) continue;
        const std::string argument = option.name + (option.repeats ? " ..." : "");
        text += option.required ? " " + argument : " [" + argument + "]";
    }
    return text;
}

}  // namespace

std::string render_manual_page(const Usage& cli_usage) {
    std::string page = fmt::format(R"(.TH BATCHCTL 1 "" "batchctl {}" "User Commands"
.SH NAME
batchctl \- run batch jobs exactly once
.SH SYNOPSIS
\fBbatchctl\fR \fIcommand\fR [\fIargument\fR ...] [\fIoption\fR ...]
.SH DESCRIPTION
{}
To recover from a failure or a crash, run the same command again.
.SH COMMANDS
)",
                                   BATCH_VERSION, escape_roff(cli_usage.summary));
    for (const CommandUsage& command : cli_usage.commands) {
        page += fmt::format(".SS \"{}\"\n{}.\n{}", escape_roff(format_synopsis(command)),
                            escape_roff(command.help), format_roff_options(command.options));
    }
    page += ".SH OPTIONS\nEvery command takes these.\n" + format_roff_options(cli_usage.common_options) +
            ".SH EXIT STATUS\n";
    for (std::size_t code = 0; code < cli_usage.exit_codes.size(); ++code)
        page += format_roff_entry(std::to_string(code), cli_usage.exit_codes[code]);
    return page + ".SH FILES\n" +
           format_roff_entry(
               "$XDG_STATE_HOME/batchctl/runs.db",
               "The default repository of runs, under ~/.local/state if that variable is not set") +
           ".SH SEE ALSO\nThe manual is installed in \\fIshare/doc/batchctl\\fR.\n";
}

}  // namespace batch::cli

#include <fmt/format.h>

#include "cli/usage.h"
#include "core/text.h"

namespace batch::cli {
namespace {

/// Returns `text` in single quotes, with a backslash before each character that is in `special`.
std::string quote_for_shell(std::string_view text, std::string_view special = "") {
    std::string quoted_text = "'";
    for (const char character : text) {
        if (special.find(character) != std::string_view::npos) quoted_text += '\\';
        quoted_text += character == '\'' ? std::string(R"('\'')") : std::string(1, character);
    }
    return quoted_text + "'";
}

/// Returns the completion candidates for the value of `option`. If there are none, the shell completes a file
/// name.
Names get_completion_candidates(const OptionUsage& option) {
    return option.name == "id" ? Names{"last"} : option.choices;
}

std::string render_bash_completion(const std::vector<CommandUsage>& commands) {
    Names names;
    std::string cases;
    for (const CommandUsage& command : commands) {
        names.push_back(command.name);
        Names options;
        Names candidates;
        for (const OptionUsage& option : command.options) {
            if (option.is_positional()) {
                if (candidates.empty()) candidates = get_completion_candidates(option);
                continue;
            }
            options.push_back(option.name);
            if (!option.takes_value) continue;
            cases += fmt::format("    '{} {} '*) words='{}' ;;\n", command.name, option.name,
                                 join(option.choices, " "));
        }
        cases += fmt::format("    '{0} '*' -'*) words='{1}' ;;\n    '{0} '*) words='{2}' ;;\n", command.name,
                             join(options, " "), join(candidates, " "));
    }
    return fmt::format(R"sh(_batchctl() {{
    local current=${{COMP_WORDS[COMP_CWORD]}} names='{}' command='' word words
    for word in "${{COMP_WORDS[@]:1:COMP_CWORD-1}}"; do
        [[ -z $command && " $names " == *" $word "* ]] && command=$word
    done
    case "$command ${{COMP_WORDS[COMP_CWORD-1]}} $current" in
{}    *) words="$names --help --version" ;;
    esac
    mapfile -t COMPREPLY < <(compgen -W "$words" -- "$current")
}}
complete -o default -F _batchctl batchctl
)sh",
                       join(names, " "), cases);
}

std::string render_zsh_completion(const std::vector<CommandUsage>& commands) {
    std::string names;
    std::string cases;
    for (const CommandUsage& command : commands) {
        names += "    " + quote_for_shell(command.name + ":" + command.help) + "\n";
        cases += fmt::format("{}) _arguments", command.name);
        for (const OptionUsage& option : command.options) {
            const Names candidates = get_completion_candidates(option);
            const std::string action = candidates.empty() ? "_files" : "(" + join(candidates, " ") + ")";
            cases += " \\\n    ";
            if (option.is_positional()) {
                cases += fmt::format("'{}:{}:{}'", option.repeats ? "*" : "", option.name, action);
            } else {
                cases += fmt::format("{}'['{}']{}'", option.name, quote_for_shell(option.help, "[]$"),
                                     option.takes_value ? ":value:" + action : "");
            }
        }
        cases += " ;;\n";
    }
    return fmt::format(R"sh(#compdef batchctl
local -a names=(
{})
if ((CURRENT == 2)); then
    _describe command names
    return
fi
shift words
((CURRENT--))
case $words[1] in
{}esac
)sh",
                       names, cases);
}

std::string render_fish_completion(const std::vector<CommandUsage>& commands) {
    std::string script;
    for (const CommandUsage& command : commands) {
        script += fmt::format("complete -c batchctl -n __fish_use_subcommand -f -a {} -d {}\n", command.name,
                              quote_for_shell(command.help));
        for (const OptionUsage& option : command.options) {
            const Names candidates = get_completion_candidates(option);
            if (option.is_positional() && candidates.empty()) continue;
            script += fmt::format("complete -c batchctl -n '__fish_seen_subcommand_from {}'", command.name);
            if (!option.is_positional())
                script += " -l " + option.name.substr(2) + (option.takes_value ? " -r" : "");
            if (!candidates.empty()) script += " -f -a " + quote_for_shell(join(candidates, " "));
            script += " -d " + quote_for_shell(option.help) + "\n";
        }
    }
    return script;
}

}  // namespace

std::string render_completion_script(const Usage& cli_usage, const std::string& shell) {
    std::vector<CommandUsage> commands = cli_usage.commands;
    for (CommandUsage& command : commands)
        command.options.insert(command.options.end(), cli_usage.common_options.begin(),
                               cli_usage.common_options.end());
    if (shell == "bash") return render_bash_completion(commands);
    return shell == "zsh" ? render_zsh_completion(commands) : render_fish_completion(commands);
}

}  // namespace batch::cli

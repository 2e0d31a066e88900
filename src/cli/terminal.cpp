#include "cli/terminal.h"

#include <fmt/format.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>

namespace batch::cli {

std::string get_environment_variable(const char* name) {
    const char* value = std::getenv(name);
    return value != nullptr ? value : "";
}

Terminal::Terminal(std::FILE* stream)
    : stream_(stream),
      interactive_(isatty(fileno(stream)) != 0 && get_environment_variable("TERM") != "dumb"),
      use_color_(interactive_ && get_environment_variable("NO_COLOR").empty()) {}

std::size_t Terminal::get_width() const {
    winsize size{};
    return ioctl(fileno(stream_), TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

void Terminal::print(std::string_view text) const {
    std::fwrite(text.data(), 1, text.size(), stream_);
    if (interactive_) std::fflush(stream_);
}

std::string Terminal::apply_style(const char* code, std::string_view text) const {
    return use_color_ ? fmt::format("\x1b[{}m{}\x1b[0m", code, text) : std::string(text);
}

std::string Terminal::format_with_status_color(Status status, std::string_view text) const {
    switch (status) {
        case Status::completed: return apply_style("32", text);
        case Status::failed:
        case Status::crashed: return apply_style("31", text);
        case Status::stopped: return apply_style("33", text);
        case Status::running: return apply_style("36", text);
        default: return format_dim(text);
    }
}

std::string Terminal::render_bar(double fraction, std::size_t cell_count) const {
    const auto filled =
        static_cast<std::size_t>(std::ceil(std::clamp(fraction, 0.0, 1.0) * static_cast<double>(cell_count)));
    std::string done;
    std::string remaining;
    for (std::size_t cell = 0; cell < cell_count; ++cell) cell < filled ? done += "█" : remaining += "░";
    return apply_style("36", done) + format_dim(remaining);
}

}  // namespace batch::cli

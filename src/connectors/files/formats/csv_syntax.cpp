#include "connectors/files/formats/csv_syntax.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "connectors/files/formats/text_buffer.h"
#include "core/number.h"
#include "core/text.h"

namespace batch::files {
namespace {

constexpr auto not_found = std::string_view::npos;

struct Line {
    std::size_t start;
    std::size_t field_count;
    std::size_t nonblank_count;
    bool has_number;
};

std::vector<Line> sample_lines(std::string_view sample, bool is_entire_file, char delimiter) {
    constexpr std::size_t max_lines = 100;
    std::vector<Line> lines;
    CsvRecord record;
    Arena arena;
    for (std::size_t offset = 0;
         lines.size() < max_lines && (offset = sample.find_first_not_of("\r\n", offset)) != not_found;
         offset += record.size) {
        const std::string_view text = sample.substr(offset);
        record.split(text, delimiter);
        if (!is_entire_file && !lines.empty() &&
            (record.state == CsvRecord::State::unterminated_quote ||
             record.state == CsvRecord::State::incomplete))
            break;
        const bool is_well_formed =
            record.state == CsvRecord::State::complete || record.state == CsvRecord::State::incomplete;
        const bool has_number =
            std::any_of(record.fields.begin(), record.fields.end(), [&](const CsvRecord::Field& field) {
                return parse_number(text.substr(field.start, field.size), arena).has_value();
            });
        const std::size_t nonblank_count = record.count_nonblank_fields(text);
        if (nonblank_count > 0 || !is_well_formed)
            lines.push_back({offset, is_well_formed ? record.fields.size() : 0, nonblank_count, has_number});
    }
    return lines;
}

struct DelimiterScore {
    CsvLayout layout;
    std::size_t width = 0;
    /// This counts the lines after the header whose field count differs from the header's.
    std::size_t mismatch_count = 0;
    /// This is true if the title could also be the header of a single column whose values contain delimiters.
    bool is_ambiguous = false;
};

DelimiterScore score_delimiter(std::string_view sample, bool is_entire_file, char delimiter,
                               bool detect_titles) {
    const std::vector<Line> lines = sample_lines(sample, is_entire_file, delimiter);
    if (lines.empty()) return {{delimiter, 0}};
    std::map<std::size_t, std::size_t> counts;
    for (const Line& line : lines) ++counts[line.field_count];
    std::size_t modal_width = 0;
    for (const auto& [width, count] : counts) {
        // In a short file, title lines may outnumber data lines.
        if (width > 1 && count > 1 && (modal_width == 0 || count >= counts[modal_width])) modal_width = width;
    }
    if (modal_width == 0) modal_width = lines.back().field_count;
    // A title has far fewer non-blank fields than a header, and a header has no numbers. If the result is
    // uncertain, the first line is the header.
    const auto is_title = [&](const Line& line) {
        return line.nonblank_count == 1 || line.nonblank_count * 2 <= modal_width;
    };
    auto header = detect_titles && modal_width > 1 ? std::find_if_not(lines.begin(), lines.end(), is_title)
                                                   : lines.begin();
    if (header == lines.end() || header->has_number || header->field_count != modal_width)
        header = lines.begin();
    const auto mismatch_count = std::count_if(
        header, lines.end(), [&](const Line& line) { return line.field_count != header->field_count; });
    const std::string_view title = sample.substr(lines.front().start, header->start - lines.front().start);
    const bool no_gap = std::max(std::ranges::count(title, '\n'), std::ranges::count(title, '\r')) == 1;
    const bool is_ambiguous =
        no_gap && lines.front().field_count == 1 && std::ranges::none_of(lines, &Line::has_number);
    return {{delimiter, header->start},
            header->field_count,
            static_cast<std::size_t>(mismatch_count),
            is_ambiguous};
}

}  // namespace

void CsvRecord::split(std::string_view text, char delimiter) {
    fields.clear();
    const auto add_field = [&](std::size_t start, std::size_t end, bool quoted, bool has_escaped_quote) {
        fields.push_back({static_cast<std::uint32_t>(start), static_cast<std::uint32_t>(end - start), quoted,
                          has_escaped_quote});
    };
    const auto stop_at_error = [&](State error_state, std::size_t quote_offset) {
        state = error_state;
        size = std::min(text.find_first_of("\r\n", quote_offset), text.size());
    };
    for (std::size_t offset = 0;; ++offset) {
        if (skips_initial_space && offset > 0 && offset < text.size() && text[offset] == ' ') ++offset;
        const std::size_t start = offset;
        if (offset < text.size() && text[offset] == '"') {
            bool has_escaped_quote = false;
            for (; (offset = text.find('"', offset + 1)) != not_found && offset + 1 < text.size() &&
                   text[offset + 1] == '"';
                 ++offset)
                has_escaped_quote = true;
            if (offset == not_found) return stop_at_error(State::unterminated_quote, start);
            add_field(start + 1, offset++, true, has_escaped_quote);
            if (offset < text.size() && text[offset] != delimiter && !is_line_end(text[offset]))
                return stop_at_error(State::malformed, start);
        } else {
            while (offset < text.size() && text[offset] != delimiter && !is_line_end(text[offset])) ++offset;
            add_field(start, offset, false, false);
        }
        if (offset < text.size() && text[offset] == delimiter) continue;
        state = offset < text.size() ? State::complete : State::incomplete;
        size = offset;
        return;
    }
}

std::size_t CsvRecord::count_nonblank_fields(std::string_view text) const {
    return static_cast<std::size_t>(std::count_if(fields.begin(), fields.end(), [&](const Field& field) {
        return !trim(text.substr(field.start, field.size)).empty();
    }));
}

CsvLayout detect_csv_layout(std::string_view sample, bool is_entire_file, std::string_view delimiters,
                            bool detect_titles) {
    std::vector<DelimiterScore> scores;
    for (const char delimiter : delimiters)
        scores.push_back(score_delimiter(sample, is_entire_file, delimiter, detect_titles));
    const auto get_rank = [](const DelimiterScore& score) {
        return std::tuple(score.width < 2, score.mismatch_count, score.layout.title_bytes);
    };
    std::stable_sort(scores.begin(), scores.end(), [&](const DelimiterScore& a, const DelimiterScore& b) {
        return get_rank(a) < get_rank(b);
    });
    if (scores.size() > 1 && scores[1].width > 1 && get_rank(scores[0]) == get_rank(scores[1])) {
        throw Fatal(fmt::format("its fields may be separated by {} or by {}; set \"delimiter\"",
                                quoted({&scores[0].layout.delimiter, 1}),
                                quoted({&scores[1].layout.delimiter, 1})));
    }
    if (scores.front().is_ambiguous) {
        throw Fatal(
            "its first line may be a title, or the header of one column; set \"skip_lines\" to 1 for a "
            "title, "
            "or else set a \"delimiter\" that the file does not have");
    }
    return scores.front().layout;
}

bool is_formula(std::string_view text) {
    const std::size_t first = text.find_first_not_of("' ");
    return first != not_found && std::string_view("=+-@\t\r").find(text[first]) != not_found;
}

}  // namespace batch::files

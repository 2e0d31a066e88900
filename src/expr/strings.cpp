#include "expr/strings.h"

#include <re2/re2.h>
#include <unicode/bytestream.h>
#include <unicode/casemap.h>

#include "core/convert.h"
#include "core/text.h"

namespace batch::expr {

class Pattern {
public:
    /// `regexp_text` is the translation of `text` to a regular expression.
    Pattern(std::string_view text, const std::string& regexp_text)
        : source_text(text), regexp(regexp_text, RE2::Quiet) {}

    const std::string source_text;
    const RE2 regexp;
};

namespace {

template <bool to_upper>
ValueView change_case(const Operand& operand, Arena& arena) {
    const std::string_view text = to_text(operand, arena);
    constexpr unsigned char first = to_upper ? 'a' : 'A';
    char* ascii = arena.allocate(text.size());
    unsigned char seen = 0;
    for (std::size_t index = 0; index < text.size(); ++index) {
        const auto character = static_cast<unsigned char>(text[index]);
        seen |= character;
        ascii[index] =
            static_cast<char>(character ^ (static_cast<unsigned char>(character - first) < 26 ? 0x20U : 0U));
    }
    if (seen < 0x80) return ValueView::text({ascii, text.size()});

    std::string changed;
    icu::StringByteSink<std::string> sink(&changed);
    UErrorCode status = U_ZERO_ERROR;
    const icu::StringPiece piece(text.data(), static_cast<std::int32_t>(text.size()));
    to_upper ? icu::CaseMap::utf8ToUpper("", 0, piece, sink, nullptr, status)
             : icu::CaseMap::utf8ToLower("", 0, piece, sink, nullptr, status);
    if (U_FAILURE(status) != 0) throw_conversion_error(operand.value, operand.node.column, "Unicode text");
    return ValueView::text(arena.copy(changed));
}

re2::StringPiece to_string_piece(std::string_view text) {
    return {text.data(), text.size()};
}

std::string translate_like_pattern(std::string_view pattern) {
    std::string regexp = "(?s)\\A";
    for (std::size_t index = 0; index < pattern.size(); ++index) {
        if (pattern[index] == '%' || pattern[index] == '_') {
            regexp += pattern[index] == '%' ? ".*" : ".";
            continue;
        }
        if (pattern[index] == '\\' && index + 1 < pattern.size()) ++index;
        regexp += RE2::QuoteMeta(to_string_piece(pattern.substr(index, 1)));
    }
    return regexp + "\\z";
}

using Translate = std::string (*)(std::string_view);

std::string copy_pattern(std::string_view pattern) {
    return std::string(pattern);
}

template <class Failure>
std::shared_ptr<const Pattern> compile_pattern(std::string_view text, Translate translate) {
    auto pattern = std::make_shared<const Pattern>(text, translate(text));
    if (!pattern->regexp.ok())
        throw Failure(fmt::format("bad pattern {}: {}", describe(ValueView::text(pattern->regexp.pattern())),
                                  escape_unprintable(pattern->regexp.error())));
    return pattern;
}

/// Returns a node whose operands are a text, a pattern and an optional third argument. The node yields NULL
/// if any operand is NULL, and recompiles the pattern only when it changes.
template <class Apply>
Expression make_matcher(Kind kind, Operands operands, Translate translate, Apply apply) {
    if (const auto& pattern = operands[1]->constant; pattern && !pattern->is_null())
        compile_pattern<Invalid>(to_string(pattern->view()), translate);
    return make_computed_node(kind, std::move(operands), [=](const Operands& arguments, Frame& frame) {
        std::array<std::string_view, 3> texts;
        for (std::size_t index = 0; index < arguments.size(); ++index) {
            const Operand operand = evaluate(arguments[index], frame);
            if (operand.value.is_null()) return ValueView();
            texts.at(index) = to_text(operand, frame.arena);
        }
        std::shared_ptr<const Pattern>& pattern = frame.cache.get_cached_pattern(arguments[1].get());
        if (!pattern || pattern->source_text != texts[1])
            pattern = compile_pattern<BadItem>(texts[1], translate);
        return apply(texts[0], pattern->regexp, texts[2], frame.arena);
    });
}

ValueView match_pattern(std::string_view text, const RE2& regexp, std::string_view /*unused*/,
                        Arena& /*arena*/) {
    return ValueView::boolean(RE2::PartialMatch(to_string_piece(text), regexp));
}

}  // namespace

Expression make_concatenation(Expression left, Expression right) {
    return make_binary(
        Kind::text, std::move(left), std::move(right), [](const Operand& a, const Operand& b, Arena& arena) {
            constexpr std::size_t max_size = 1'000'000'000;
            const std::string_view first = to_text(a, arena);
            const std::string_view second = to_text(b, arena);
            const std::size_t size = first.size() + second.size();
            if (size > max_size) throw BadItem("the text would be longer than 1 GB");
            char* joined = arena.allocate(size);
            std::copy(second.begin(), second.end(), std::copy(first.begin(), first.end(), joined));
            return ValueView::text({joined, size});
        });
}

Expression make_upper(Expression text) {
    return make_unary(Kind::text, std::move(text), [](const Operand& argument, Arena& arena) {
        return change_case<true>(argument, arena);
    });
}

Expression make_lower(Expression text) {
    return make_unary(Kind::text, std::move(text), [](const Operand& argument, Arena& arena) {
        return change_case<false>(argument, arena);
    });
}

Expression make_like(Expression text, Expression pattern, bool ignore_case) {
    const Translate folding = [](std::string_view each) { return "(?i)" + translate_like_pattern(each); };
    return make_matcher(Kind::boolean, make_operands(std::move(text), std::move(pattern)),
                        ignore_case ? folding : translate_like_pattern, match_pattern);
}

Expression make_regexp_like(Expression text, Expression pattern) {
    return make_matcher(Kind::boolean, make_operands(std::move(text), std::move(pattern)), copy_pattern,
                        match_pattern);
}

Expression make_regexp_extract(Expression text, Expression pattern) {
    return make_matcher(Kind::text, make_operands(std::move(text), std::move(pattern)), copy_pattern,
                        [](std::string_view subject, const RE2& regexp, std::string_view, Arena&) {
                            std::array<re2::StringPiece, 2> groups;
                            const int group_index = regexp.NumberOfCapturingGroups() > 0 ? 1 : 0;
                            const bool found = regexp.Match(to_string_piece(subject), 0, subject.size(),
                                                            RE2::UNANCHORED, groups.data(), group_index + 1);
                            const re2::StringPiece group = groups.at(static_cast<std::size_t>(group_index));
                            return found && group.data() != nullptr
                                       ? ValueView::text({group.data(), group.size()})
                                       : ValueView();
                        });
}

Expression make_regexp_replace(Expression text, Expression pattern, Expression replacement) {
    return make_matcher(
        Kind::text, make_operands(std::move(text), std::move(pattern), std::move(replacement)), copy_pattern,
        [](std::string_view subject, const RE2& regexp, std::string_view rewrite, Arena& arena) {
            std::string result;
            if (!regexp.CheckRewriteString(to_string_piece(rewrite), &result))
                throw BadItem("bad replacement: " + result);
            result = subject;
            RE2::GlobalReplace(&result, regexp, to_string_piece(rewrite));
            return ValueView::text(arena.copy(result));
        });
}

}  // namespace batch::expr

#include <expat.h>
#include <fmt/format.h>

#include <deque>

#include "connectors/files/formats/parser.h"
#include "connectors/json/row_builder.h"
#include "core/text.h"

namespace batch::files {
namespace {

constexpr std::size_t max_depth = 200;

std::string_view get_local_name(std::string_view name) {
    return name.substr(name.rfind(':') + 1);
}

/// An XmlParser maps a record's attributes and leaf elements to columns, which are named by their paths, such
/// as "address.city".
class XmlParser final : public Parser {
public:
    explicit XmlParser(const ParserInput& parser_input)
        : text_(parser_input.text),
          record_element_(parser_input.options.record),
          row_builder_(parser_input.columns != nullptr ? *parser_input.columns
                                                       : get_declared_columns(parser_input.options),
                       parser_input.columns == nullptr, "list it under \"columns\""),
          expat_(XML_ParserCreate(parser_input.options.encoding.empty() ? nullptr : "UTF-8"), XML_ParserFree),
          first_offset_(text_.get_offset()),
          fed_offset_(first_offset_) {
        if (!expat_) throw std::bad_alloc();
        XML_SetUserData(expat_.get(), this);
        XML_SetElementHandler(
            expat_.get(),
            [](void* self, const char* name, const char** attributes) {
                run_callback(self, [&](XmlParser& parser) { parser.start_element(name, attributes); });
            },
            [](void* self, const char*) {
                run_callback(self, [&](XmlParser& parser) { parser.end_element(); });
            });
        XML_SetCharacterDataHandler(expat_.get(), [](void* self, const char* text, int size) {
            run_callback(self,
                         [&](XmlParser& parser) { parser.add_text({text, static_cast<std::size_t>(size)}); });
        });
        // Rejecting entity declarations prevents entity expansion and external fetches.
        XML_SetEntityDeclHandler(
            expat_.get(), [](void* self, const char* name, int, const char*, int, const char*, const char*,
                             const char*, const char*) { reject_entity(self, name); });
        XML_SetSkippedEntityHandler(expat_.get(),
                                    [](void* self, const char* name, int) { reject_entity(self, name); });
    }

    const sql::Columns& get_columns() const override { return row_builder_.get_columns(); }

    /// Parses the records before `offset` again, because expat's state cannot be restored.
    bool resume(std::uint64_t offset) override {
        Arena arena;
        for (ParsedRecord record; text_.get_offset() < offset && read_record(arena, record);) arena.clear();
        return text_.get_offset() == offset;
    }

    bool read_record(Arena& arena, ParsedRecord& record) override {
        while (ready_.empty()) {
            if (!failure_.empty()) throw Fatal(failure_);
            if (finished_) return false;
            feed_parser();
        }
        const Record found = std::move(ready_.front());
        ready_.pop_front();
        text_.consume(found.start - text_.get_offset());
        consume_record(text_, found.end - found.start, record);
        try {
            if (!found.error.empty()) throw BadItem(found.error);
            row_builder_.begin_row();
            for (const auto& [name, value] : found.values)
                row_builder_.set_value(row_builder_.resolve_column(name),
                                       value ? ValueView::text(arena.copy(*value)) : ValueView());
            record.row = row_builder_.finish_row(arena);
        } catch (const BadItem& error) {
            record.error = error.what();
        }
        return true;
    }

private:
    struct Record {
        std::uint64_t start = 0;
        std::uint64_t end = 0;
        std::vector<std::pair<std::string, std::optional<std::string>>> values;
        std::string error;
    };
    struct Element {
        std::string path;
        std::string text{};
        bool has_attributes_or_children = false;
        bool has_children = false;
        bool is_nil = false;
    };

    /// Runs `callback` and records any exception, because exceptions must not propagate through expat.
    template <class Callback>
    static void run_callback(void* self, const Callback& callback) {
        auto& parser = *static_cast<XmlParser*>(self);
        try {
            if (parser.failure_.empty()) callback(parser);
        } catch (const std::exception& error) {
            parser.record_failure(error.what());
            XML_StopParser(parser.expat_.get(), XML_FALSE);
        }
    }

    static void reject_entity(void* self, const char* name) {
        run_callback(self, [&](XmlParser&) {
            throw Fatal(fmt::format("it has the entity {}, and entities are never expanded", quoted(name)));
        });
    }

    void record_failure(std::string_view reason) {
        const std::string source_location = text_.get_source_location();
        failure_ = fmt::format("{}:{}: {}", source_location.substr(0, source_location.rfind(':')),
                               XML_GetCurrentLineNumber(expat_.get()), reason);
    }

    std::uint64_t get_event_offset() const {
        return first_offset_ + static_cast<std::uint64_t>(XML_GetCurrentByteIndex(expat_.get()));
    }

    void feed_parser() {
        constexpr std::size_t block_bytes = std::size_t{1} << 16U;
        // Discard the text between records.
        if (open_elements_.empty() && discard_offset_ > text_.get_offset())
            text_.consume(discard_offset_ - text_.get_offset());
        if (fed_offset_ - text_.get_offset() == text_.get_unconsumed_text().size() && !text_.is_at_eof())
            text_.fill_buffer();
        const std::string_view unfed = text_.get_unconsumed_text().substr(fed_offset_ - text_.get_offset());
        // Expat rescans an incomplete token with each block, so the block size grows with the token.
        const std::string_view block =
            unfed.substr(0, std::max<std::size_t>(block_bytes, fed_offset_ - text_.get_offset()));
        fed_offset_ += block.size();
        finished_ = block.size() == unfed.size() && text_.is_at_eof();
        if (XML_Parse(expat_.get(), block.data(), static_cast<int>(block.size()), finished_ ? 1 : 0) ==
                XML_STATUS_OK ||
            !failure_.empty())
            return;
        const XML_Error code = XML_GetErrorCode(expat_.get());
        const bool is_truncated = code == XML_ERROR_NO_ELEMENTS || code == XML_ERROR_UNCLOSED_TOKEN ||
                                  code == XML_ERROR_PARTIAL_CHAR;
        const bool is_encoding_error =
            code == XML_ERROR_UNKNOWN_ENCODING || (code == XML_ERROR_INVALID_TOKEN && !is_utf8(block));
        record_failure(is_truncated ? "unexpected end of file"
                                    : (is_encoding_error ? not_utf8_message : XML_ErrorString(code)));
    }

    void start_element(std::string_view name, const char** attributes) {
        if (++depth_ > max_depth)
            throw Fatal(fmt::format("elements are nested deeper than the limit of {}", max_depth));
        name = get_local_name(name);
        if (open_elements_.empty()) {
            discard_offset_ = get_event_offset();
            if (record_element_.empty() ? depth_ != 2 : !equals_ignore_case(name, record_element_)) return;
            record_ = {.start = get_event_offset(), .values = {}, .error = {}};
            record_name_ = name;
            open_elements_.push_back({});
        } else {
            open_elements_.back().has_attributes_or_children = open_elements_.back().has_children = true;
            open_elements_.push_back({make_path(name)});
        }
        tag_end_ = get_event_offset() + static_cast<std::uint64_t>(XML_GetCurrentByteCount(expat_.get()));
        for (; *attributes != nullptr; attributes += 2) {
            const std::string_view attribute = attributes[0];
            if (attribute == "xsi:nil")
                open_elements_.back().is_nil = attributes[1] == std::string_view("true");
            if (attribute == "xmlns" || attribute.starts_with("xmlns:") || attribute.starts_with("xsi:"))
                continue;
            open_elements_.back().has_attributes_or_children = true;
            add_value(make_path(get_local_name(attribute)), attributes[1]);
        }
    }

    std::string make_path(std::string_view name) const {
        return open_elements_.size() == 1 ? std::string(name)
                                          : open_elements_.back().path + "." + std::string(name);
    }

    void add_text(std::string_view text) {
        if (!open_elements_.empty()) open_elements_.back().text += text;
    }

    void add_value(std::string name, std::optional<std::string> value) {
        if (record_.values.size() <= connectors::RowBuilder::max_columns)
            record_.values.emplace_back(std::move(name), std::move(value));
    }

    void end_element() {
        --depth_;
        if (open_elements_.empty()) return;
        Element element = std::move(open_elements_.back());
        open_elements_.pop_back();
        const bool has_text = !trim(element.text).empty();
        if (open_elements_.empty()) element.path = record_name_;
        if (element.has_children && has_text)
            record_.error = fmt::format("element {} has both text and elements", quoted(element.path));
        if (has_text || (!element.has_attributes_or_children && !open_elements_.empty()))
            add_value(std::move(element.path),
                      element.is_nil ? std::nullopt : std::optional(std::move(element.text)));
        if (!open_elements_.empty()) return;
        // A self-closing element has no end tag.
        record_.end = std::max(
            tag_end_, get_event_offset() + static_cast<std::uint64_t>(XML_GetCurrentByteCount(expat_.get())));
        ready_.push_back(std::move(record_));
    }

    TextBuffer& text_;
    const std::string record_element_;
    connectors::RowBuilder row_builder_;
    const std::unique_ptr<XML_ParserStruct, void (*)(XML_Parser)> expat_;
    const std::uint64_t first_offset_;
    std::uint64_t fed_offset_;
    std::uint64_t discard_offset_ = 0;
    std::uint64_t tag_end_ = 0;
    bool finished_ = false;
    std::string failure_;

    std::size_t depth_ = 0;
    std::string record_name_;
    Record record_;
    std::vector<Element> open_elements_;
    std::deque<Record> ready_;
};

}  // namespace

std::unique_ptr<Parser> make_xml_parser(const ParserInput& parser_input) {
    return std::make_unique<XmlParser>(parser_input);
}

}  // namespace batch::files

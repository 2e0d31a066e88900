#include "connectors/files/formats/text_buffer.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>

#include "core/text.h"

namespace batch::files {

TextBuffer::TextBuffer(std::unique_ptr<Stream> stream, std::string name, std::size_t block_bytes)
    : stream_(std::move(stream)), name_(std::move(name)), block_bytes_(block_bytes) {
    fill_buffer();
    if (get_unconsumed_text().starts_with("\xef\xbb\xbf")) consume(3);
    if (get_unconsumed_text().find('\n') == std::string_view::npos &&
        get_unconsumed_text().find('\r') != std::string_view::npos)
        line_terminator_ = '\r';
}

void TextBuffer::fill_buffer() {
    // This is enough for one character in any encoding.
    constexpr std::size_t min_free_bytes = 16;
    if (is_full())
        throw Fatal(fmt::format("{}: a record is longer than the limit of {} MB", get_source_location(),
                                max_record_bytes >> 20U));
    end_ -= start_;
    std::memmove(buffer_.data(), buffer_.data() + std::exchange(start_, 0), end_);
    // A long record is parsed again after each read, so the buffer doubles to keep the cost linear.
    const std::size_t target_size =
        std::min(std::max(end_ * 2, end_ + block_bytes_), max_record_bytes + block_bytes_);
    if (buffer_.size() < target_size) buffer_.resize(target_size);
    while (!ended_ && end_ + min_free_bytes < target_size) {
        const std::size_t size = stream_->read(std::span(buffer_).subspan(end_, target_size - end_));
        ended_ = size == 0;
        end_ += size;
    }
}

void TextBuffer::consume(std::size_t size) {
    const std::string_view consumed_text = get_unconsumed_text().substr(0, size);
    consumed_.add(consumed_text);
    for (std::size_t index = consumed_text.find(line_terminator_); index != std::string_view::npos;
         index = consumed_text.find(line_terminator_, index + 1))
        ++line_number_;
    start_ += consumed_text.size();
}

bool TextBuffer::skip_characters(std::string_view characters) {
    for (;; fill_buffer()) {
        const std::size_t count = get_unconsumed_text().find_first_not_of(characters);
        if (count > 0) consume(count);
        if (count != std::string_view::npos || ended_) return count != std::string_view::npos;
    }
}

std::string_view TextBuffer::peek_line() {
    for (;; fill_buffer()) {
        const std::string_view text = get_unconsumed_text();
        const std::string_view line_text = text.substr(0, text.find(line_terminator_));
        if (line_text.size() < text.size() || ended_)
            return line_text.substr(0, line_text.find_last_not_of('\r') + 1);
    }
}

void TextBuffer::skip_lines(std::size_t count) {
    for (; count > 0 && !(ended_ && get_unconsumed_text().empty()); --count) {
        peek_line();
        consume(std::min(get_unconsumed_text().find(line_terminator_), get_unconsumed_text().size()) + 1);
    }
}

void TextBuffer::skip_to(std::uint64_t offset) {
    while (this->get_offset() < offset) {
        consume(offset - this->get_offset());
        if (ended_) break;
        fill_buffer();
    }
}

std::string TextBuffer::get_source_location() const {
    return fmt::format("{}:{}", escape_unprintable(name_), line_number_);
}

}  // namespace batch::files

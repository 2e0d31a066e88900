#pragma once

#include <cstddef>
#include <iterator>
#include <memory>
#include <span>
#include <utility>

#include "batch/fields.h"

namespace batch {

/// A target for items of type `T`. Created by `Database`, `File`, or the functions below.
template <class T>
struct Target {
    spec::Write write;

    /// Returns a copy of this target that receives only the items that satisfy `predicate` and all earlier
    /// predicates.
    template <class Predicate>
    [[nodiscard]] Target when(Predicate predicate) const {
        Target target = *this;
        target.write.accepts = [predicate, earlier = write.accepts](const void* item) {
            return (!earlier || earlier(item)) && std::invoke(predicate, *static_cast<const T*>(item));
        };
        return target;
    }
};

/// The items that a custom writer receives: a range of `const T&`, valid only during the call.
template <class T>
class Chunk {
public:
    class Iterator {
    public:
        using iterator_category = std::forward_iterator_tag;
        using value_type = T;
        using difference_type = std::ptrdiff_t;
        using pointer = const T*;
        using reference = const T&;

        Iterator() = default;
        explicit Iterator(const void* const* position) : position_(position) {}
        reference operator*() const { return *static_cast<pointer>(*position_); }
        pointer operator->() const { return static_cast<pointer>(*position_); }
        Iterator& operator++() { return *this = Iterator(position_ + 1); }
        Iterator operator++(int) { return Iterator(position_++); }
        bool operator==(const Iterator&) const = default;

    private:
        const void* const* position_ = nullptr;
    };

    explicit Chunk(std::span<const void* const> items) : items_(items) {}

    Iterator begin() const { return Iterator(items_.data()); }
    Iterator end() const { return Iterator(items_.data() + items_.size()); }
    std::size_t size() const { return items_.size(); }
    bool empty() const { return items_.empty(); }
    const T& operator[](std::size_t index) const { return *static_cast<const T*>(items_[index]); }

private:
    std::span<const void* const> items_;
};

namespace detail {

template <class Writer, class... Arguments>
void call_writer(Writer& writer, Arguments&&... arguments) {
    if constexpr (requires { writer.write(arguments...); }) {
        writer.write(arguments...);
    } else {
        writer(arguments...);
    }
}

}  // namespace detail

/// Returns a non-transactional target. `custom_writer` is a lambda `(Chunk<T>)`, or an object with such a
/// `write` method. It may receive an item again after a crash or an exception. With `Order::any`,
/// workers call it concurrently.
template <class T, class Writer>
Target<T> at_least_once(Writer custom_writer) {
    const auto write = [custom_writer = std::make_shared<Writer>(std::move(custom_writer))](Transaction*,
                                                                                            auto chunk) {
        detail::call_writer(*custom_writer, Chunk<T>(chunk));
    };
    return {{.to = spec::make_sink(spec::CustomWrite{.write = write})}};
}

/// Sends each chunk to a service, at least once.
template <detail::HasFields T>
Target<T> http_target(HttpOptions options) {
    return {{.to = spec::make_sink(spec::Http{.options = std::move(options)})}};
}

/// Sends each item to a long-lived program as a JSON line, at least once.
template <detail::HasFields T>
Target<T> exec_target(Names command, Duration timeout = ExecOptions().timeout) {
    return {{.to = spec::make_sink(
                 spec::Exec{.arguments = std::move(command), .options = {.timeout = timeout}})}};
}

}  // namespace batch

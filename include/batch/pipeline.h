#pragma once

#include <functional>
#include <type_traits>
#include <utility>

#include "batch/job.h"
#include "batch/source.h"
#include "batch/target.h"

namespace batch {
namespace detail {

template <HasFields T>
spec::Typed make_row_decoder() {
    return {.input = get_fields<T>(),
            .decode = [](const ValueView* row, const std::size_t* columns, Arena& arena, void* reusable) {
                T* item =
                    reusable != nullptr ? static_cast<T*>(reusable) : arena.construct<T>([] { return T{}; });
                decode(row, columns, *item);
                if (reusable == nullptr) arena.add_heap_bytes(estimate_heap_bytes(*item));
                return item;
            }};
}

}  // namespace detail

/// A source and its processors, which together produce items of type `T`. All workers call the same processor
/// objects, so those must be thread-safe.
template <class T>
class Pipeline {
public:
    Pipeline(spec::Read read, std::vector<spec::Process> processors, spec::Typed typed)
        : read_(std::move(read)), processors_(std::move(processors)), typed_(std::move(typed)) {}

    /// Keeps the items for which `predicate(const T&)` is true.
    template <class Predicate>
    [[nodiscard]] Pipeline filter(Predicate predicate) const {
        return add_stage<T>([predicate](const void* item, detail::Arena&) {
            return std::invoke(predicate, *static_cast<const T*>(item)) ? item : nullptr;
        });
    }

    /// Replaces each item by `function(const T&)`, which may throw `BadItem` or `Transient`.
    template <class Function>
    [[nodiscard]] auto map(Function function) const {
        using Result = std::remove_cvref_t<std::invoke_result_t<const Function&, const T&>>;
        return add_stage<Result>([function](const void* item, detail::Arena& arena) {
            return detail::construct_in_arena<Result>(
                arena, [&] { return std::invoke(function, *static_cast<const T*>(item)); });
        });
    }

    /// Calls a service for each item. Fields of `Result` that the item also has are copied from the item. The
    /// response is stored in the field `options.into`; without that option, the members of its JSON object
    /// fill the other fields.
    template <detail::HasFields Result>
    [[nodiscard]] Pipeline<Result> http(HttpOptions options) const {
        return add_external_processor<Result>(
            spec::make_processor(spec::Http{std::move(options), detail::get_fields<Result>()}));
    }

    /// Sends each item to a long-lived program as a JSON line, and parses each response line as a `Result`.
    template <detail::HasFields Result>
    [[nodiscard]] Pipeline<Result> exec(const Names& command,
                                        Duration timeout = ExecOptions().timeout) const {
        return add_external_processor<Result>(
            spec::make_processor(spec::Exec{.arguments = command,
                                            .options = {.timeout = timeout},
                                            .response_fields = detail::get_fields<Result>()}));
    }

    [[nodiscard]] Step write(Target<T> target, StepOptions options = {}) const {
        return write(std::vector{std::move(target)}, std::move(options));
    }

    /// Returns a step that writes to all `targets`, which must share one database and commit in one
    /// transaction.
    [[nodiscard]] Step write(const std::vector<Target<T>>& targets, StepOptions options = {}) const {
        spec::ChunkStep step{
            .read = read_, .process = processors_, .typed = make_row_encoder(), .options = options};
        for (const Target<T>& target : targets) step.write.push_back(target.write);
        return {.name = std::move(options.name), .work = std::move(step)};
    }

private:
    spec::Typed make_row_encoder() const {
        spec::Typed typed = typed_;
        if constexpr (detail::HasFields<T>) {
            typed.output = detail::get_fields<T>();
            typed.encode = [](const void* item, ValueView* row) {
                detail::encode(*static_cast<const T*>(item), row);
            };
        }
        return typed;
    }

    template <class Result>
    Pipeline<Result> add_external_processor(spec::Process service) const {
        static_assert(detail::HasFields<T>, "an item that is sent needs BATCH_FIELDS");
        std::vector<spec::Process> processors = processors_;
        processors.insert(processors.end(), {make_row_encoder(), std::move(service)});
        return {read_, std::move(processors), detail::make_row_decoder<Result>()};
    }

    template <class Result, class Stage>
    Pipeline<Result> add_stage(Stage stage) const {
        spec::Typed typed = typed_;
        typed.stages.emplace_back(std::move(stage));
        return {read_, processors_, std::move(typed)};
    }

    spec::Read read_;
    std::vector<spec::Process> processors_;
    spec::Typed typed_;
};

template <class T>
Pipeline<T> read(Source<T> source) {
    spec::Typed typed;
    if constexpr (detail::HasFields<T> && std::is_default_constructible_v<T>) {
        if (source.yields_rows) typed = detail::make_row_decoder<T>();
    }
    return {std::move(source.read), {}, std::move(typed)};
}

}  // namespace batch

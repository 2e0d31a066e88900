#pragma once

#include <cstddef>
#include <string>
#include <tuple>
#include <type_traits>
#include <vector>

#if __cpp_impl_reflection
#include <meta>
#endif

#include "batch/error.h"
#include "batch/spec.h"

/// Names the members of `Type` that are columns. Write it after the struct, in the struct's namespace.
/// With `-std=c++26 -freflection`, it is optional for an aggregate whose members are all columns.
#define BATCH_FIELDS(Type, ...)                                      \
    [[maybe_unused]] constexpr auto batch_fields(const Type*) {      \
        using BatchRecord = Type;                                    \
        return std::tuple{BATCH_RESCAN(BATCH_MEMBERS(__VA_ARGS__))}; \
    }                                                                \
    static_assert(true)

// The preprocessor cannot recurse, so each rescan expands one more member, up to 256.
#define BATCH_MEMBERS(member, ...) \
    ::batch::detail::Member{       \
        #member, &BatchRecord::member} __VA_OPT__(, BATCH_MEMBERS_AGAIN BATCH_PARENTHESES(__VA_ARGS__))
#define BATCH_MEMBERS_AGAIN() BATCH_MEMBERS
#define BATCH_PARENTHESES ()
#define BATCH_RESCAN(...) BATCH_RESCAN_64(BATCH_RESCAN_64(BATCH_RESCAN_64(BATCH_RESCAN_64(__VA_ARGS__))))
#define BATCH_RESCAN_64(...) BATCH_RESCAN_16(BATCH_RESCAN_16(BATCH_RESCAN_16(BATCH_RESCAN_16(__VA_ARGS__))))
#define BATCH_RESCAN_16(...) BATCH_RESCAN_4(BATCH_RESCAN_4(BATCH_RESCAN_4(BATCH_RESCAN_4(__VA_ARGS__))))
#define BATCH_RESCAN_4(...) BATCH_RESCAN_1(BATCH_RESCAN_1(BATCH_RESCAN_1(BATCH_RESCAN_1(__VA_ARGS__))))
#define BATCH_RESCAN_1(...) __VA_ARGS__

namespace batch::detail {

template <class Owner, class T>
struct Member {
    static_assert(Mapped<T>, "a field must be bool, an integer, double, std::string, one of the types of "
                             "batch/value.h, or a std::optional of these");
    using Type = T;
    const char* name;
    T Owner::* pointer;
};

template <class Owner, class T>
Member(const char*, T Owner::*) -> Member<Owner, T>;

template <class T>
concept HasDeclaredFields = requires(const T* record) { batch_fields(record); };

template <HasDeclaredFields T>
constexpr auto get_members() {
    return batch_fields(static_cast<const T*>(nullptr));
}

#if __cpp_impl_reflection
// clang-format off
template <class T>
inline constexpr auto reflected_members =
    std::define_static_array(nonstatic_data_members_of(^^T, std::meta::access_context::unchecked()));

/// Returns whether every data member of `T` can be a column. Rejects a type with a base class, since
/// inherited members are not listed.
template <class T>
consteval bool has_only_column_members() {
    for (const std::meta::info member : reflected_members<T>) {
        if (!has_identifier(member) || is_bit_field(member) || !extract<bool>(substitute(^^Mapped, {type_of(member)})))
            return false;
    }
    return !reflected_members<T>.empty() && bases_of(^^T, std::meta::access_context::unchecked()).empty();
}

template <class T>
concept HasReflectedFields = !HasDeclaredFields<T> && !Mapped<T> && std::is_class_v<T> && std::is_aggregate_v<T> &&
                             has_only_column_members<T>();

template <HasReflectedFields T>
consteval auto get_members() {
    constexpr auto [... index] = std::make_index_sequence<reflected_members<T>.size()>();
    return std::tuple{Member{std::define_static_string(identifier_of(reflected_members<T>[index])),
                             &[:reflected_members<T>[index]:]}...};
}
// clang-format on
#endif

template <class T>
concept HasFields = requires { get_members<T>(); };

template <HasFields T, class Visit>
void for_each_member(Visit visit) {
    constexpr auto members = get_members<T>();
    std::apply([&](const auto&... member) { (visit(member), ...); }, members);
}

template <class M>
using MappingOf = Mapping<typename std::remove_cvref_t<M>::Type>;

template <HasFields T>
std::vector<spec::Field> get_fields() {
    std::vector<spec::Field> fields;
    for_each_member<T>([&](const auto& m) { fields.push_back({m.name, MappingOf<decltype(m)>::kind}); });
    return fields;
}

[[noreturn]] void throw_in_column(const BadItem& error, const char* column);

template <HasFields T>
void decode(const ValueView* row, const std::size_t* columns, T& record) {
    for_each_member<T>([&](const auto& m) {
        using Type = typename std::remove_cvref_t<decltype(m)>::Type;
        const ValueView value = row[*columns++];
        try {
            if (value.kind() != Mapping<Type>::kind) {
                record.*m.pointer = Value(value).as<Type>();
            } else if constexpr (std::is_same_v<Type, std::string>) {
                record.*m.pointer = value.chars();
            } else {
                record.*m.pointer = Mapping<Type>::from(value);
            }
        } catch (const BadItem& error) {
            throw_in_column(error, m.name);
        }
    });
}

/// Stores a view of each field of `record` in `row`. The views borrow from `record`.
template <HasFields T>
void encode(const T& record, ValueView* row) {
    for_each_member<T>([&](const auto& m) {
        try {
            *row++ = MappingOf<decltype(m)>::view(record.*m.pointer);
        } catch (const BadItem& error) {
            throw_in_column(error, m.name);
        }
    });
}

/// Returns the fields of `item` for a dead letter. The row is empty if `T` has no value mapping or fields.
template <class T>
Row to_display_row(const T& item) {
    Row row;
    const auto add = [&](const char* name, const auto& value) {
        try {
            row.columns.emplace_back(name, Value(value));
        } catch (const BadItem& error) {
            row.columns.emplace_back(name, error.what());
        }
    };
    if constexpr (HasFields<T>) {
        for_each_member<T>([&](const auto& m) { add(m.name, item.*m.pointer); });
    } else if constexpr (Mapped<T>) {
        add("value", item);
    }
    return row;
}

/// Returns the heap memory that `item` owns, which counts against the window's budget. Returns a fixed
/// estimate for opaque types.
template <class T>
std::size_t estimate_heap_bytes(const T& item) {
    if constexpr (std::is_trivially_copyable_v<T>) {
        return 0;
    } else if constexpr (HasFields<T>) {
        std::size_t bytes = 0;
        for_each_member<T>([&](const auto& m) { bytes += estimate_heap_bytes(item.*m.pointer); });
        return bytes;
    } else if constexpr (std::is_same_v<T, Decimal>) {
        return item.digits.capacity();
    } else if constexpr (requires { item.capacity() * sizeof(*item.data()); }) {
        return item.capacity() * sizeof(*item.data());
    } else if constexpr (requires { item.value_or(*item); }) {
        return item.has_value() ? estimate_heap_bytes(*item) : 0;
    } else {
        return BlockPool::block_size;
    }
}

template <class T, class Make>
T* construct_in_arena(Arena& arena, const Make& make) {
    T* object = arena.construct<T>(make);
    arena.add_heap_bytes(estimate_heap_bytes(*object));
    return object;
}

}  // namespace batch::detail

// Compile-time tests: which structs have fields without BATCH_FIELDS.
#include <batch/batch.h>

#include <vector>

namespace {

using batch::detail::get_members;
using batch::detail::HasFields;

struct Plain {
    std::int64_t id;
    std::optional<batch::Date> shipped_on;
};
static_assert(std::string_view(std::get<0>(get_members<Plain>()).name) == "id");
static_assert(std::get<1>(get_members<Plain>()).pointer == &Plain::shipped_on);

// BATCH_FIELDS has priority, so a member that it omits is not written.
struct Declared {
    std::int64_t id;
    std::string password;
};
BATCH_FIELDS(Declared, id);
static_assert(std::tuple_size_v<decltype(get_members<Declared>())> == 1);

// A struct is never partially mapped.
struct Derived : Plain {
    int quantity;
};
struct WithContainer {
    std::int64_t id;
    std::vector<int> lines;
};
struct WithBitField {
    int flags : 3;
};
struct Empty {};
static_assert(!HasFields<Derived> && !HasFields<WithContainer> && !HasFields<WithBitField> &&
              !HasFields<Empty>);

// Scalar types have no fields.
static_assert(!HasFields<int> && !HasFields<std::string> && !HasFields<batch::Decimal>);

}  // namespace

// Bills the orders in shop.db, as invoices.cpp does, but with no BATCH_FIELDS.
// Compile it with -std=c++26 -freflection.
#include <batch/batch.h>

#include <optional>
#include <print>
#include <string>

struct Order {
    std::int64_t id;
    int quantity;
    std::int64_t unit_cents;
    std::optional<std::string> email;
};

struct Invoice {
    std::int64_t order_id;
    std::int64_t total_cents;
    std::optional<std::string> email;
};

int main() try {
    const batch::Database db("sqlite:shop.db");
    const auto bill =
        batch::read(db.table<Order>("orders"))
            .filter([](const Order& o) { return o.quantity > 0; })
            .map([](const Order& o) { return Invoice{o.id, o.quantity * o.unit_cents, o.email}; })
            .write(db.insert<Invoice>("invoices", {.create = true}), {.name = "bill"});

    const batch::Run run = batch::Runner("runs.db").run(batch::Job("invoices", bill));
    std::println("{} invoices written {}", run.step("bill").written, run.error);
    return run.completed() ? 0 : 1;
} catch (const batch::Error& error) {
    std::println(stderr, "{}", error.what());
    return 2;
}

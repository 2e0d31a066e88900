// Bills the orders in shop.db, in the working directory. It resumes if it is killed and restarted.
#include <batch/batch.h>

#include <iostream>

struct Order {
    std::int64_t id;
    int quantity;
    std::int64_t unit_cents;
};
BATCH_FIELDS(Order, id, quantity, unit_cents);

struct Invoice {
    std::int64_t order_id;
    std::int64_t total_cents;
};
BATCH_FIELDS(Invoice, order_id, total_cents);

int main() try {
    const batch::Database db("sqlite:shop.db", {.connections = 4});
    const auto bill =
        batch::read(db.table<Order>("orders"))
            .filter([](const Order& o) { return o.quantity > 0; })
            .map([](const Order& o) { return Invoice{o.id, o.quantity * o.unit_cents}; })
            .write(db.insert<Invoice>("invoices", {.create = true}), {.name = "bill", .workers = 10});

    const batch::Run run = batch::Runner("runs.db").run(batch::Job("invoices", bill));
    std::cout << run.step("bill").written << " invoices written " << run.error << '\n';
    return run.completed() ? 0 : 1;
} catch (const batch::Error& error) {
    std::cerr << error.what() << '\n';
    return 2;
}

// The reference job through the library. usage: bench_bill SOURCE.db WORKERS [listen]
#include <batch/batch.h>

#include <algorithm>
#include <iostream>

namespace {

struct Order {
    std::int64_t id;
    std::int64_t customer_id;
    std::string email;
    std::string country;
    int quantity;
    std::int64_t unit_cents;
    std::string created_at;
};
BATCH_FIELDS(Order, id, customer_id, email, country, quantity, unit_cents, created_at);

struct Invoice {
    std::int64_t order_id;
    std::int64_t customer_id;
    std::string email;
    std::string country;
    std::int64_t total_cents;
    std::string created_at;
};
BATCH_FIELDS(Invoice, order_id, customer_id, email, country, total_cents, created_at);

Invoice make_invoice(const Order& order) {
    Invoice invoice{
        order.id,        order.customer_id, order.email, order.country, order.quantity * order.unit_cents,
        order.created_at};
    std::transform(invoice.email.begin(), invoice.email.end(), invoice.email.begin(), [](char character) {
        return character >= 'A' && character <= 'Z' ? static_cast<char>(character + 32) : character;
    });
    return invoice;
}

struct PendingItemCounter final : batch::Listener {
    void before_chunk(std::string_view /*step*/, std::size_t count) override { item_count += count; }
    void after_chunk(std::string_view /*step*/, std::size_t count) override { item_count -= count; }

    std::size_t item_count = 0;
};

}  // namespace

int main(int argc, char** argv) {
    const std::vector<std::string> arguments(argv + 1, argv + argc);
    const batch::Database source_database("sqlite:" + arguments.at(0));
    const batch::Database target_database("sqlite:books.db");
    batch::Job job("invoices",
                   batch::read(source_database.query<Order>("SELECT * FROM orders WHERE created_at >= :since",
                                                            {.key = {"id"}}))
                       .filter([](const Order& order) { return order.quantity > 0; })
                       .map([](const Order& order) { return make_invoice(order); })
                       .write(target_database.insert<Invoice>("invoices"),
                              {.name = "bill", .workers = std::stoi(arguments.at(1))}));
    job.params = {{"since", std::chrono::year(2026) / 1 / 1}};
    PendingItemCounter counter;
    batch::RunOptions options;
    if (arguments.size() > 2) options.listeners = {&counter};
    const batch::Run run = batch::Runner("runs.db").run(job, options);
    std::cerr << run.error;
    return run.completed() && counter.item_count == 0 ? 0 : 1;
}

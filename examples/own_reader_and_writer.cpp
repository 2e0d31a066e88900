// Adds the numbers from 1 to 100,000 to a total in totals.db, each exactly once, however often it is killed.
#include <batch/batch.h>

#include <iostream>

int main() try {
    const auto numbers = batch::reader<std::int64_t>("numbers", [](const batch::Value& after, auto& page) {
        std::int64_t next = after.is_null() ? 1 : after.as<std::int64_t>() + 1;
        for (; next <= 100'000 && !page.full(); ++next) page.add(next, /*position=*/next);
    });

    const batch::Database db("sqlite:totals.db");
    const auto add =
        db.writer<std::int64_t>([](batch::Transaction& transaction, batch::Chunk<std::int64_t> chunk) {
            for (const std::int64_t number : chunk)
                transaction.execute("UPDATE total SET sum = sum + ?", {number});
        });

    const batch::Job job("sum", db.script("prepare", "CREATE TABLE total AS SELECT 0 AS sum"),
                         batch::read(numbers).write(add, {.name = "add", .workers = 4}));
    const batch::Run run = batch::Runner("runs.db").run(job);
    std::cout << run.step("add").written << " numbers added " << run.error << '\n';
    return run.completed() ? 0 : 1;
} catch (const batch::Error& error) {
    std::cerr << error.what() << '\n';
    return 2;
}

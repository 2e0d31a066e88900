// usage: enrich URL
// Requests each customer's score from the service at URL, and sends the scores that pass the filter to it.
#include <batch/batch.h>

#include <iostream>

struct Customer {
    std::int64_t id;
    std::string email;
};
struct Scored {
    std::int64_t id;
    std::int64_t score;
};
BATCH_FIELDS(Customer, id, email);
BATCH_FIELDS(Scored, id, score);

int main(int argc, char** argv) try {
    if (argc != 2) return 2;
    const std::string url = argv[1];
    const auto score = batch::read(batch::File("customers.csv").source<Customer>())
                           .http<Scored>({.url = url + "/score?email={email}", .concurrency = 50})
                           .filter([](const Scored& scored) { return scored.score > 50; })
                           .write(batch::http_target<Scored>({.url = url + "/leads"}));
    const batch::Run run = batch::Runner("runs.db").run(batch::Job("enrich", score));
    std::cout << run.steps.front().written << " leads " << run.error << "\n";
    return run.completed() ? 0 : 1;
} catch (const batch::Error& error) {
    std::cerr << error.what() << '\n';
    return 2;
}

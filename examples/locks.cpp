// Holds a lock around a critical section, and then fills playlists while holding their locks.
#include <batch/batch.h>

#include <iostream>

using namespace std::chrono_literals;

struct Song {
    std::int64_t song_id;
    std::int64_t playlist_id;
};
BATCH_FIELDS(Song, song_id, playlist_id);

int main() try {
    const batch::LockStore store("runs.db");
    const batch::Lock lock(store, "report");
    if (auto hold = lock.try_lock(5s, 30s)) {
        std::cout << "holding token " << hold->token() << "\n";
        hold->unlock();  // throws batch::LockLost if another may have had it meanwhile
    }

    const batch::Database db("sqlite:shop.db");
    const auto songs =
        db.query<Song>("SELECT id AS song_id, id % 3 AS playlist_id FROM orders", {.key = {"song_id"}});
    const batch::Step add = batch::read(songs)
                                .write(db.insert<Song>("songs", {.create = true}),
                                       {.name = "add", .workers = 8, .skip_limit = 10'000})
                                .locked({.name = "'playlist:' || playlist_id", .store = store})
                                .checked("SELECT count(*) < 1000 FROM songs WHERE playlist_id = :playlist_id",
                                         "the playlist is full");

    const batch::Run run = batch::Runner("runs.db").run(batch::Job("playlists", add));
    std::cout << run.step("add").written << " songs added\n";
    return run.completed() ? 0 : 1;
} catch (const batch::Error& error) {
    std::cerr << error.what() << "\n";
    return 2;
}

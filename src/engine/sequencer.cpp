#include "engine/sequencer.h"

namespace batch::engine {

void Sequencer::add(Chunk chunk, std::deque<Chunk>& ready) {
    // A worker claims ordinals in ascending order, so the last ordinal shows whether the chunk has gaps.
    if (waiting_.empty() && chunk.back().ordinal + 1 == next_ + chunk.size()) {
        next_ += chunk.size();
        ready.push_back(std::move(chunk));
        return;
    }
    waiting_.resize(std::max<std::size_t>(waiting_.size(), chunk.back().ordinal + 1 - next_));
    for (const Item& item : chunk) waiting_[item.ordinal - next_] = item;
    while (!waiting_.empty() && waiting_.front().page != nullptr) {
        if (ready.empty() || ready.back().size() >= chunk_size_) ready.emplace_back();
        ready.back().push_back(waiting_.front());
        waiting_.pop_front();
        ++next_;
    }
}

}  // namespace batch::engine

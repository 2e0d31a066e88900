#pragma once

#include <mutex>

#include "batch/error.h"
#include "batch/listener.h"
#include "core/secrets.h"

namespace batch::app {

/// Forwards events to a run's listeners, one call at a time, and redacts secrets from messages.
class ListenerList final : public Listener {
public:
    ListenerList(std::vector<Listener*> listeners, const Secrets& secrets)
        : listeners_(std::move(listeners)), secrets_(secrets) {}

    void before_job(const Run& run) override { notify_listeners(&Listener::before_job, run); }
    void after_job(const Run& run) override { notify_listeners(&Listener::after_job, run); }
    void before_step(const StepReport& step) override { notify_listeners(&Listener::before_step, step); }
    void after_step(const StepReport& step) override { notify_listeners(&Listener::after_step, step); }
    void on_progress(const Run& run) override { notify_listeners(&Listener::on_progress, run); }
    void before_chunk(std::string_view step, std::size_t items) override {
        notify_listeners(&Listener::before_chunk, step, items);
    }
    void after_chunk(std::string_view step, std::size_t items) override {
        notify_listeners(&Listener::after_chunk, step, items);
    }

    void on_retry(std::string_view step, std::string_view error, int attempt, Duration delay) override {
        notify_listeners(&Listener::on_retry, step, redact(std::string(error), secrets_), attempt, delay);
    }

    void on_notice(std::string_view step, std::string_view message) override {
        notify_listeners(&Listener::on_notice, step, redact(std::string(message), secrets_));
    }

    void on_skip(const DeadLetter& dead_letter) override {
        DeadLetter redacted = dead_letter;
        redacted.error = redact(dead_letter.error, secrets_);
        notify_listeners(&Listener::on_skip, redacted);
    }

private:
    template <class Method, class... Arguments>
    void notify_listeners(Method method, const Arguments&... arguments) {
        if (listeners_.empty()) return;
        const std::scoped_lock lock(mutex_);
        try {
            for (Listener* listener : listeners_) {
                if (listener != nullptr) (listener->*method)(arguments...);
            }
        } catch (const std::exception& error) {
            // The error must not propagate as `Transient` or `BadItem`, because the engine would treat it as
            // a database error and repeat the write.
            throw Fatal(std::string("a listener failed: ") + error.what());
        }
    }

    const std::vector<Listener*> listeners_;
    const Secrets& secrets_;
    std::mutex mutex_;
};

}  // namespace batch::app

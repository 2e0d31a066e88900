#include <fmt/format.h>

#include "app/report/json_output.h"
#include "server/request_context.h"

namespace batch::job_server {
namespace {

std::string format_tenant_json(const Tenant& tenant) {
    const PoolStatus status = tenant.pool.status();
    const PoolOptions& pool = tenant.pool.options();
    return app::to_json(Row{{{"name", tenant.settings.name},
                             {"threads", status.threads},
                             {"active", status.active},
                             {"queued", status.queued},
                             {"completed", status.completed},
                             {"rejected", status.rejected},
                             {"failed", tenant.runs_failed.load()},
                             {"core", pool.core},
                             {"max", pool.max},
                             {"queue", pool.queue}}});
}

std::string format_tenants_json(RequestContext& context) {
    if (context.tenant != nullptr) return app::to_json_array({format_tenant_json(*context.tenant)});
    Names documents;
    for (const auto& [name, tenant] : context.scheduler.get_tenants())
        documents.push_back(format_tenant_json(tenant));
    return app::to_json_array(documents);
}

/// Writes metrics in the Prometheus text format. Tenant names contain no characters that a label must escape.
class MetricsWriter {
public:
    explicit MetricsWriter(const Tenants& tenants) : tenants_(tenants) {}

    void begin_metric(std::string_view name, std::string_view help) {
        name_ = name;
        text += fmt::format("# HELP batchctl_{0} {1}\n# TYPE batchctl_{0} {2}\n", name, help,
                            name.ends_with("_total") ? "counter" : "gauge");
    }

    template <class Number>
    void add_sample(std::string_view labels, Number value) {
        fmt::format_to(std::back_inserter(text), "batchctl_{}{} {}\n", name_, labels, value);
    }

    template <class Read>
    void add_tenant_samples(const Read& read, std::string_view extra_labels = {}) {
        for (const auto& [name, tenant] : tenants_)
            add_sample(fmt::format("{{tenant=\"{}\"{}}}", name, extra_labels), read(tenant));
    }

    template <class Field>
    void add_pool_metric(std::string_view name, std::string_view help, Field PoolStatus::* field) {
        begin_metric(name, help);
        add_tenant_samples([&](const Tenant& tenant) { return tenant.pool.status().*field; });
    }

    template <class Number>
    void add_counter_samples(std::atomic<Number> Tenant::* counter, std::string_view labels) {
        add_tenant_samples([&](const Tenant& tenant) { return (tenant.*counter).load(); }, labels);
    }

    std::string text;

private:
    const Tenants& tenants_;
    std::string_view name_;
};

}  // namespace

void list_tenants(RequestContext& context) {
    context.respond({200, format_tenants_json(context)});
}

void show_status(RequestContext& context) {
    context.respond(
        {200, fmt::format(R"({{"version":"{}","shutting_down":{},"connections":{},"tenants":{}}})",
                          BATCH_VERSION, context.shutdown_source.stop_requested(),
                          context.loop.get_traffic_stats().connection_count, format_tenants_json(context))});
}

void show_metrics(RequestContext& context) {
    MetricsWriter metrics(context.scheduler.get_tenants());
    metrics.add_pool_metric("pool_threads", "Threads in the tenant's pool.", &PoolStatus::threads);
    metrics.add_pool_metric("pool_active", "Runs that are running.", &PoolStatus::active);
    metrics.add_pool_metric("pool_queued", "Runs that wait for a thread.", &PoolStatus::queued);
    metrics.add_pool_metric("pool_rejected_total", "Requests refused because pool and queue were full.",
                            &PoolStatus::rejected);
    metrics.begin_metric("runs_total", "Attempts that have ended, by outcome.");
    metrics.add_counter_samples(&Tenant::runs_completed, ",status=\"completed\"");
    metrics.add_counter_samples(&Tenant::runs_failed, ",status=\"failed\"");
    metrics.add_counter_samples(&Tenant::runs_stopped, ",status=\"stopped\"");
    metrics.begin_metric("items_total", "Items that runs have committed, by outcome.");
    metrics.add_counter_samples(&Tenant::items_written, ",outcome=\"written\"");
    metrics.add_counter_samples(&Tenant::items_skipped, ",outcome=\"skipped\"");
    metrics.begin_metric("http_connections", "Open connections.");
    metrics.add_sample("", context.loop.get_traffic_stats().connection_count);
    metrics.begin_metric("http_replies_total", "Replies, by status code.");
    for (const auto& [status, count] : context.loop.get_traffic_stats().response_counts)
        metrics.add_sample(fmt::format("{{code=\"{}\"}}", status), count);
    context.respond({200, std::move(metrics.text), "text/plain; version=0.0.4; charset=utf-8"});
}

}  // namespace batch::job_server

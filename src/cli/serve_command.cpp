#include "cli/serve_command.h"

#include <fmt/format.h>

#include "app/report/json_output.h"
#include "cli/reporter.h"
#include "cli/signal_handler.h"
#include "core/binary_encoding.h"
#include "core/text.h"
#include "os/directories.h"
#include "os/module.h"
#include "server/server.h"

namespace batch::cli {
namespace {

/// Returns the settings for `batchctl ui`: one unconfined tenant that shares the command line's runs and
/// offers the jobs in one directory.
config::ServerSettings make_local_settings(const Arguments& arguments) {
    config::ServerSettings settings;
    settings.listen.port = arguments.port;
    settings.jobs = (std::filesystem::absolute(arguments.operand.empty() ? "." : arguments.operand) / "")
                        .lexically_normal();
    if (!std::filesystem::is_directory(settings.jobs))
        throw Invalid(quoted(arguments.operand) + " is not a directory");
    settings.admin_token = {generate_random_token(), true};
    settings.tenants.push_back({.name = "local",
                                .token = {settings.admin_token.text},
                                .pool = {.name = "local", .core = 4, .max = 4}});
    return settings;
}

std::string format_startup_message(const config::ServerSettings& settings, const std::string& url,
                                   bool json) {
    const config::Token& admin = settings.admin_token;
    Row document{{{"url", url}}};
    std::string text = fmt::format("Listening on {}\n", url);
    if (admin.generated) {
        document.columns.emplace_back("admin_token", admin.text);
        text += fmt::format("The dashboard, with the admin's token: {}/#token={}\n", url, admin.text);
    }
    for (const config::TenantSettings& tenant : settings.tenants) {
        if (!tenant.token.generated) continue;
        document.columns.emplace_back("token_of_" + tenant.name, tenant.token.text);
        text += fmt::format("The token of {}: {}\n", tenant.name, tenant.token.text);
    }
    return json ? app::to_json(document) + "\n" : text;
}

/// An upgrade removes this version's module files, and a server that is still running may need one later.
void preload_modules() {
    for (const char* name : os::job_modules) {
        try {
            os::get_module_entry(name);
        } catch (const Invalid&) {
            // A job that needs the module reports this error.
        }
    }
}

}  // namespace

int serve(const Arguments& arguments, Log& log, const std::function<std::string()>& get_default_repository) {
    config::ServerSettings settings = arguments.command == "ui" ? make_local_settings(arguments)
                                                                : config::load_server_file(arguments.operand);
    if (!arguments.repository.empty() || settings.repository.empty())
        settings.repository = get_default_repository();
    // Child processes of jobs inherit the environment, and tenants can read their output, so the token
    // variables are removed.
    for (const std::string& name : settings.token_variables) unsetenv(name.c_str());
    for (const std::string& warning : settings.warnings) log.write(Log::Level::warn, warning);

    for (const config::TenantSettings& tenant : settings.tenants) {
        try {
            if (tenant.tenancy) create_synced_directories(tenant.tenancy->directory);
        } catch (const Fatal& error) {
            // The server still starts; only the jobs that use the directory will fail.
            log.write(Log::Level::warn, error.what());
        }
    }

    preload_modules();
    const SignalHandler signals(log);
    const auto on_ready = [&](const std::string& url) {
        Terminal(stdout).print(format_startup_message(settings, url, arguments.json));
        std::fflush(stdout);
    };
    os::get_module<job_server::Module>("server").serve(
        settings,
        {on_ready, [&](const std::string& message) { log.write(Log::Level::warn, message); },
         [&](const std::string& tenant) { return std::make_unique<Reporter>(log, nullptr, tenant); },
         signals.get_stop_token()});
    return exit_completed;
}

}  // namespace batch::cli

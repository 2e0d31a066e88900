#pragma once

#include <filesystem>

#include "batch/job.h"
#include "config/yaml_tree.h"

namespace batch::config {

/// Sets the parameters of `job` from the normalized declarations in `declared` and the `provided` values. If
/// `use_placeholders` is true, a missing parameter gets a placeholder that is suitable only for validation.
void bind_params(Job& job, const Node* declared, const std::map<std::string, std::string>& provided,
                 const std::filesystem::path& directory, bool use_placeholders);

/// Replaces `${params.x}` and `${env.X}` in `node` and its descendants, and adds the secrets found to
/// `job.secrets`. Rejects references in SQL and expressions, so values are never spliced into code.
void interpolate_variables(Node& node, Job& job);

}  // namespace batch::config

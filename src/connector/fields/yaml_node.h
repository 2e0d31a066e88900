#pragma once

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

#include "batch/error.h"

namespace batch::fields {

/// A YAML value with its aliases and merge keys resolved.
struct Node {
    enum class Type { empty, scalar, list, map };

    Type type = Type::empty;
    std::string text{};             ///< For an empty node, "null" if the file has that literal.
    std::string source_location{};  ///< For example, "jobs/a.yaml:3:5".
    std::vector<Node> children{};
    /// The key and its source location are set only if this node is the value of a map entry.
    std::string key{};
    std::string key_source_location{};

    /// Returns the map entry with the key `name`, or null if there is none.
    const Node* find(std::string_view name) const {
        const auto found = std::ranges::find(children, name, &Node::key);
        return found != children.end() ? &*found : nullptr;
    }
    [[noreturn]] void fail(const std::string& message) const {
        throw Invalid(source_location + ": " + message);
    }
    [[noreturn]] void fail_at_key(const std::string& message) const {
        throw Invalid(key_source_location + ": " + message);
    }
};

}  // namespace batch::fields

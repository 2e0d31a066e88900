#include "expr/nodes.h"

#include "core/convert.h"

namespace batch::expr {
namespace {

class Constant final : public Node {
public:
    explicit Constant(Value value) {
        kind = value.kind();
        view_ = constant.emplace(std::move(value)).view();
    }
    ValueView evaluate(Frame& /*frame*/) const override { return view_; }

private:
    ValueView view_;
};

class Column final : public Node {
public:
    explicit Column(const Variable& source) {
        kind = source.kind;
        column = source.name;
        variable = source.index;
    }
    ValueView evaluate(Frame& frame) const override { return frame.variables[*variable]; }
};

}  // namespace

void throw_depth_exceeded() {
    throw Invalid(fmt::format("the expression is nested more than {} deep", max_expression_depth));
}

Expression make_constant(Value value) {
    return std::make_unique<Constant>(std::move(value));
}

Expression make_variable(const Variable& column) {
    return std::make_unique<Column>(column);
}

Kind get_common_kind(const std::vector<const Node*>& nodes) {
    std::optional<Kind> common;
    for (const Node* node : nodes) {
        if (node->constant && node->constant->is_null()) continue;
        if (common && common != node->kind) return Kind::null;
        common = node->kind;
    }
    return common.value_or(Kind::null);
}

std::string_view to_text(const Operand& operand, Arena& arena) {
    if (operand.value.kind() == Kind::text) return operand.value.chars();
    return convert(operand.value, Kind::text, arena, operand.node.column).chars();
}

}  // namespace batch::expr

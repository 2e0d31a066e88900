#pragma once

#include <fmt/format.h>

#include <algorithm>
#include <span>
#include <vector>

#include "expr/expression.h"

namespace batch::expr {

using Operands = std::vector<Expression>;

/// Evaluation is recursive, so this limit bounds stack usage.
inline constexpr int max_expression_depth = 500;

[[noreturn]] void throw_depth_exceeded();

/// A node that calls `function(operands, frame)`.
template <class Function>
class Computed final : public Node {
public:
    Computed(Operands operands, Function function)
        : operands_(std::move(operands)), function_(std::move(function)) {
        for (const Expression& operand : operands_) depth = std::max(depth, operand->depth + 1);
        if (depth > max_expression_depth) throw_depth_exceeded();
    }

    ValueView evaluate(Frame& frame) const override { return function_(operands_, frame); }

private:
    Operands operands_;
    Function function_;
};

template <class Function>
Expression make_computed_node(Kind kind, Operands operands, Function function) {
    auto node = std::make_unique<Computed<Function>>(std::move(operands), std::move(function));
    node->kind = kind;
    return node;
}

template <class... Each>
Operands make_operands(Each... each) {
    Operands operands;
    (operands.push_back(std::move(each)), ...);
    return operands;
}

/// An evaluated operand, with its node so that error messages can name the column.
struct Operand {
    ValueView value;
    const Node& node;
};

inline Operand evaluate(const Expression& node, Frame& frame) {
    // Most operands are columns, for which this avoids a virtual call.
    return {node->variable ? frame.variables[*node->variable] : node->evaluate(frame), *node};
}

/// Returns a node that applies `function` to `operand`, or yields NULL if `operand` is NULL.
template <class Function>
Expression make_unary(Kind kind, Expression operand, Function function) {
    return make_computed_node(
        kind, make_operands(std::move(operand)), [function](const Operands& arguments, Frame& frame) {
            const Operand argument = evaluate(arguments[0], frame);
            return argument.value.is_null() ? ValueView() : function(argument, frame.arena);
        });
}

/// Returns a node that applies `function` to `left` and `right`, or yields NULL if either is NULL.
template <class Function>
Expression make_binary(Kind kind, Expression left, Expression right, Function function) {
    return make_computed_node(kind, make_operands(std::move(left), std::move(right)),
                              [function](const Operands& arguments, Frame& frame) {
                                  const Operand first = evaluate(arguments[0], frame);
                                  const Operand second = evaluate(arguments[1], frame);
                                  return first.value.is_null() || second.value.is_null()
                                             ? ValueView()
                                             : function(first, second, frame.arena);
                              });
}

Expression make_constant(Value value);
Expression make_variable(const Variable& column);

/// Returns the kind that all `nodes` share, ignoring NULL literals, or `Kind::null` if their kinds differ.
Kind get_common_kind(const std::vector<const Node*>& nodes);

std::string_view to_text(const Operand& operand, Arena& arena);

}  // namespace batch::expr

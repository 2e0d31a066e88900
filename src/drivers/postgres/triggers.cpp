#include "drivers/postgres/triggers.h"

#include <algorithm>
#include <deque>
#include <set>

#include "core/text.h"
#include "drivers/network/tokenizer.h"
#include "sql/query.h"

namespace batch::postgres {
namespace {

/// Selects the relations that share rows with the relations named by the parameter, through partitioning or
/// inheritance, or that a referential action modifies with them.
constexpr std::string_view affected_relations = R"(
    WITH RECURSIVE edge(origin, target) AS (
      SELECT inhparent, inhrelid FROM pg_inherits UNION ALL SELECT inhrelid, inhparent FROM pg_inherits UNION ALL
      SELECT confrelid, conrelid FROM pg_constraint
      WHERE contype = 'f' AND (confdeltype NOT IN ('a', 'r') OR confupdtype NOT IN ('a', 'r'))),
    affected(id) AS (
      SELECT oid FROM pg_class WHERE lower(relname) = ? AND relkind IN ('r', 'p', 'v', 'f')
      UNION SELECT target FROM affected JOIN edge ON origin = id) )";

constexpr std::string_view function_columns = R"(
    SELECT p.oid AS id, lanname, CASE WHEN prosrc = '' THEN pg_get_functiondef(p.oid) ELSE prosrc END AS source
    FROM pg_proc p JOIN pg_language l ON l.oid = prolang WHERE lanname NOT IN ('c', 'internal') AND )";

/// Selects the functions that a domain, an operator, a cast or an aggregate calls, since source code does not
/// name those. An extension's functions cannot know the user's tables.
constexpr std::string_view is_called_implicitly = R"(p.oid IN (
      SELECT refobjid FROM pg_depend WHERE refclassid = 'pg_proc'::regclass AND (
        classid IN ('pg_operator'::regclass, 'pg_cast'::regclass, 'pg_type'::regclass)
        OR classid = 'pg_proc'::regclass AND objid IN (SELECT aggfnoid::oid FROM pg_aggregate)
        OR classid = 'pg_constraint'::regclass AND objid IN (SELECT oid FROM pg_constraint WHERE contypid <> 0)))
    AND pronamespace::regnamespace::text NOT IN ('pg_catalog', 'information_schema')
    AND NOT EXISTS (SELECT 1 FROM pg_depend WHERE classid = 'pg_proc'::regclass AND objid = p.oid AND deptype = 'e'))";

/// Returns whether the keyword or built-in function `name` runs a query that is given as text.
bool runs_dynamic_sql(std::string_view name) {
    return name == "execute" || name == "ts_stat" || name == "ts_rewrite" || name == "connectby" ||
           name.contains("_to_xml") || name.starts_with("dblink") || name.starts_with("crosstab");
}

/// Collects the names of the relations that a write can insert into and of those that it can scan. Names are
/// compared in lower case and without their schema, which can cause only false positives.
class TriggerAnalysis {
public:
    explicit TriggerAnalysis(sql::Connection& connection) : connection_(connection) {}

    sql::TriggerEffects analyze(const Names& tables) {
        std::set<std::string> targets;
        for (const std::string& table : tables) {
            // One target could miss a row that another writes through a partition or a cascade.
            for (const std::string& name : add_written_relation(to_lower_ascii(table))) {
                if (!targets.insert(name).second) return {.depends_on_order = true};
            }
        }
        add_functions(
            sql::select(connection_, std::string(function_columns) + std::string(is_called_implicitly)));
        for (; !sources_.empty() && !is_opaque_; sources_.pop_front()) analyze_source(sources_.front());

        const auto is_written = [&](const std::string& name) { return written_.contains(name); };
        const auto is_target = [&](const std::string& name) { return targets.contains(name); };
        return {.depends_on_order = is_opaque_ || has_scanning_write_ ||
                                    std::ranges::any_of(scanned_, is_written) ||
                                    std::ranges::any_of(inserted_, is_target),
                .uses_sequence = scanned_.contains("nextval")};
    }

private:
    std::vector<Row> select_rows_by_name(const std::string& query, const std::string& name) {
        return sql::select(connection_, query, {name});
    }

    void add_functions(const std::vector<Row>& functions) {
        for (const Row& function : functions) {
            const std::string language = sql::get_chars(function["lanname"]);
            is_opaque_ = is_opaque_ || (language != "plpgsql" && language != "sql");
            if (function_ids_.insert(function["id"].as<std::int64_t>()).second)
                sources_.push_back(sql::get_chars(function["source"]));
        }
    }

    /// Returns the names of the relations that a write to `name` affects.
    std::set<std::string> add_written_relation(const std::string& name) {
        std::set<std::string> affected_names;
        const std::string with = std::string(affected_relations);
        for (const Row& relation : select_rows_by_name(
                 with + "SELECT lower(relname) AS name, relhasrules OR relrowsecurity AS is_rewritten "
                        "FROM pg_class JOIN affected ON id = oid",
                 name)) {
            affected_names.insert(sql::get_chars(relation["name"]));
            is_opaque_ = is_opaque_ || relation["is_rewritten"].as<bool>();
        }
        // Triggers, defaults, constraints and indexes all depend on both their table and their functions.
        add_functions(select_rows_by_name(with + std::string(function_columns) + R"(p.oid IN (
            SELECT f.refobjid FROM affected
            JOIN pg_depend t ON t.refclassid = 'pg_class'::regclass AND t.refobjid = affected.id
            JOIN pg_depend f ON (f.classid, f.objid) = (t.classid, t.objid) AND f.refclassid = 'pg_proc'::regclass))",
                                          name));
        written_.insert_range(affected_names);
        return affected_names;
    }

    void analyze_source(const std::string& source) {
        std::vector<network::Token> tokens;
        try {
            tokens = network::tokenize(source, {});
        } catch (const Invalid&) {
            is_opaque_ = true;
        }
        Names new_names;
        for (std::size_t index = 0; index < tokens.size(); ++index) {
            const bool is_qualifier = index + 1 < tokens.size() && tokens[index + 1].is_any_of({"."});
            if (!tokens[index].is_name() || is_qualifier) continue;
            const std::string name = to_lower_ascii(tokens[index].get_name());
            if (resolved_names_.insert(name).second) new_names.push_back(name);
            analyze_name(std::span(tokens).first(index), tokens[index]);
        }
        if (!new_names.empty()) add_referenced_code(new_names);
    }

    /// Classifies one use of `name` by the tokens before it.
    void analyze_name(network::Tokens preceding, const network::Token& name) {
        const auto follows_keyword = [&](std::initializer_list<std::string_view> keywords,
                                         std::size_t distance = 1) {
            return preceding.size() >= distance && preceding[preceding.size() - distance].is_any_of(keywords);
        };
        if (follows_keyword({"."}) && follows_keyword({"new", "old"}, 2)) return;
        if (follows_keyword({"."}) && preceding.size() >= 2)
            preceding = preceding.first(preceding.size() - 2);

        is_opaque_ = is_opaque_ || runs_dynamic_sql(to_lower_ascii(name.get_name()));
        // These statements both scan and modify a table. ON CONFLICT DO UPDATE finds its row under a lock.
        has_scanning_write_ = has_scanning_write_ || name.is_any_of({"delete", "merge", "truncate"}) ||
                              (name.is_any_of({"update"}) && !follows_keyword({"do", "for", "key"}));
        if (follows_keyword({"into"}) && follows_keyword({"insert"}, 2)) {
            const auto [table, is_new] = inserted_.insert(to_lower_ascii(name.get_name()));
            if (is_new) add_written_relation(*table);
        } else {
            scanned_.insert(to_lower_ascii(name.get_name()));
        }
    }

    /// Queues the functions and views that have one of `names`. Scanning a partitioned table scans its
    /// partitions, which `add_written_relation` has accounted for.
    void add_referenced_code(const Names& names) {
        const std::string list = join(names, "\n");
        const std::string is_listed = " = ANY (string_to_array(?, chr(10))) ";
        const std::string is_custom = "::regnamespace::text NOT IN ('pg_catalog', 'information_schema') ";
        add_functions(select_rows_by_name(
            std::string(function_columns) + "lower(proname)" + is_listed + "AND pronamespace" + is_custom,
            list));
        const std::string view_query =
            "SELECT pg_get_viewdef(oid) AS source FROM pg_class WHERE relkind = 'v' "
            "AND lower(relname)" +
            is_listed + "AND relnamespace" + is_custom;
        for (const Row& view : select_rows_by_name(view_query, list))
            sources_.push_back(sql::get_chars(view["source"]));
    }

    sql::Connection& connection_;
    /// This queue holds the source code that has not been analyzed yet.
    std::deque<std::string> sources_;
    std::set<std::int64_t> function_ids_;
    std::set<std::string> resolved_names_;

    std::set<std::string> written_;
    std::set<std::string> inserted_;
    /// This set holds every other name in the source code, whether or not it names a relation.
    std::set<std::string> scanned_;
    bool has_scanning_write_ = false;
    /// Some code cannot be analyzed: dynamic SQL, another language, a rule or a policy.
    bool is_opaque_ = false;
};

}  // namespace

sql::TriggerEffects analyze_triggers(sql::Connection& connection, const Names& tables) {
    return TriggerAnalysis(connection).analyze(tables);
}

}  // namespace batch::postgres

#pragma once

#include "sql/read/relation.h"
#include "sql/read/spill_buffer.h"

namespace batch::sql {

/// The position that an incremental reader reached in its previous run.
struct LowerBound {
    Value value;  ///< The value of the first key column.
    /// The name of the list of rows that had `value` and were read. If it is unset, all such rows were read.
    std::optional<std::string> ties;
};

/// The range of the first key column that an incremental reader reads in this run.
struct KeyRange {
    std::optional<LowerBound> lower_bound;
    Value upper_bound;  ///< NULL if there are no rows.
    /// Whether a row that was read at the lower bound is read again if it has changed since.
    bool reread_changed_ties = false;

    /// Returns the conditions for this range. The arguments in the result point into this object.
    Terms make_conditions(const Relation& relation) const;
};

/// Returns the maximum value of the first key column, or nullopt if no value is above `lower_bound`.
std::optional<Value> find_upper_bound(Connection& source, const Relation& relation, const Params& params,
                                      const std::optional<LowerBound>& lower_bound);

/// Collects the identities of a relation's rows, in its `order`, in temporary storage for a key list.
class KeyListBuilder {
public:
    /// Scans `relation`. If `key_range` is not null, omits the ties that `target` records as read, and throws
    /// `Fatal` for a NULL key.
    KeyListBuilder(Connection& source, const Relation& relation, const Params& params,
                   const KeyRange* key_range, Connection* target, const OpenScratch& open_scratch);

    /// Returns whether any row was in the key range, including rows that a previous run read.
    bool has_rows() const { return has_rows_; }
    SpillBuffer& get_keys() { return keys_; }
    /// Returns the rows at the upper bound. Each entry is an identity followed by a content fingerprint.
    SpillBuffer& get_ties() { return ties_; }

private:
    SpillBuffer keys_;
    SpillBuffer ties_;
    bool has_rows_ = false;
};

}  // namespace batch::sql

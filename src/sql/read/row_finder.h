#pragma once

#include "sql/read/row_page.h"

namespace batch::sql {

/// Reads single rows of a relation by their identity.
class RowFinder {
public:
    virtual ~RowFinder() = default;

    /// Prepares to look up `identities` in order. Returns how many of them are prepared.
    virtual std::size_t prefetch(Arguments identities) {
        return identities.size() / relation_.identity.size();
    }
    /// Releases any lock that `prefetch` acquired.
    virtual void release_snapshot() {}
    /// Appends the row with `identity` to `page`. Returns false if the row does not exist.
    virtual bool append_row(Arguments identity, RowPage& page) = 0;

    /// Returns a page that contains the row at `address`, or null if the row does not exist.
    std::unique_ptr<RowPage> find(std::string_view address);

protected:
    explicit RowFinder(const Relation& relation) : relation_(relation) {}

    const Relation& relation_;
};

/// Returns a finder that reads the current rows from the database. For a keyless relation the identity is the
/// entire row, so the finder returns the identity without a query.
std::unique_ptr<RowFinder> make_database_row_finder(Connection& connection, const Relation& relation,
                                                    const Params& params);

}  // namespace batch::sql

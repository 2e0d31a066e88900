# Bills the sample shop's orders. Upserting by order makes it safe to repeat.
name: invoices
repeatable: true
params:
  since: {type: date, default: 2026-01-01}
datasources:
  shop: sqlite:../sample-data/shop.db
  books: sqlite:../sample-data/books.db
steps:
  - name: prepare
    sql:
      datasource: books
      script: |
        CREATE TABLE IF NOT EXISTS invoices (
          order_id INTEGER PRIMARY KEY, customer_id INTEGER NOT NULL, email TEXT NOT NULL,
          country TEXT NOT NULL, total_cents INTEGER NOT NULL, created_at TEXT NOT NULL)
  - name: bill
    read:
      sql: {datasource: shop, query: "SELECT * FROM orders WHERE created_at >= :since", key: id}
    process:
      - filter: quantity > 0
      - set: {order_id: id, email: lower(email), total_cents: quantity * unit_cents}
      - keep: [order_id, customer_id, email, country, total_cents, created_at]
    write:
      table: {datasource: books, name: invoices, mode: upsert}
    workers: 4

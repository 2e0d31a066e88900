# Loads a spreadsheet's export. Save another file under the same name, and it is a new run.
name: import
datasources:
  books: sqlite:../sample-data/books.db
steps:
  - name: load
    read:
      csv:
        path: ../sample-data/payments.csv
        columns:
          order_id: int
          paid_on: {type: date, format: DD.MM.YYYY}
          amount: {type: decimal, format: "1.234,56"}
    write:
      table: {datasource: books, name: payments, mode: upsert, key: order_id, create: true}

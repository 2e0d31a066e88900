# 60 slow items fit in one page and one chunk, and still spread over ten workers.
# Try connections=2 to see the semaphore hold them back, and books=mysql://USER@HOST/DATABASE to write
# to a server.
name: fan-out
repeatable: true
params:
  connections: {type: int, default: 10}
  shop: {default: "sqlite:../sample-data/shop.db"}
  books: {default: "sqlite:../sample-data/books.db"}
datasources:
  shop: ${params.shop}
  books: {url: "${params.books}", connections: "${params.connections}"}
steps:
  - name: notify
    read:
      table: {datasource: shop, name: customers, where: id <= 60, page_size: 100}
    process:
      - sleep: 100ms
    write:
      table: {datasource: books, name: notified, mode: upsert, create: true}
    chunk_size: 100
    workers: 10

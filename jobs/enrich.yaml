# Asks a service about each customer, and has a Python program grade the answer.
# The service answers GET /score?name=… with {"score": NUMBER}.
name: enrich
params:
  service: text
datasources:
  shop: sqlite:../sample-data/shop.db
  books: sqlite:../sample-data/books.db
steps:
  - name: enrich
    read:
      table: {datasource: shop, name: customers, where: id <= 100}
    process:
      - http: {url: "${params.service}/score?name={name}", into: reply, concurrency: 50}
      - set: {score: "json_extract(reply, '$.score')"}
      - exec: {command: [python3, ../examples/grade.py], adds: {grade: text}}
      - keep: [id, grade]
    write:
      table: {datasource: books, name: grades, mode: upsert, key: id, create: true}

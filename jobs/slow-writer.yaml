# One reader, many writers. A trigger makes each write take 50 ms. The 60 rows fit in one page and one chunk, and
# still spread over ten connections, for the insert and for the update.
# It needs a server: books=mysql://USER@HOST/DATABASE or books=postgresql://USER@HOST/DATABASE. Try connections=1.
name: slow-writer
repeatable: true
params:
  books: text
  connections: {type: int, default: 10}
datasources:
  shop: sqlite:../sample-data/shop.db
  books: {url: "${params.books}", connections: "${params.connections}"}
steps:
  - name: prepare-mysql
    if: :books NOT LIKE 'postgres%'
    sql:
      datasource: books
      script: |
        DROP TABLE IF EXISTS slow_accounts;
        CREATE TABLE slow_accounts (id INTEGER PRIMARY KEY, status VARCHAR(10));
        CREATE TRIGGER slow_insert BEFORE INSERT ON slow_accounts FOR EACH ROW SET @slept = SLEEP(0.05);
        CREATE TRIGGER slow_update BEFORE UPDATE ON slow_accounts FOR EACH ROW SET @slept = SLEEP(0.05);
  - name: prepare-postgres
    if: :books LIKE 'postgres%'
    sql:
      datasource: books
      script: |
        DROP TABLE IF EXISTS slow_accounts;
        CREATE TABLE slow_accounts (id INTEGER PRIMARY KEY, status VARCHAR(10));
        CREATE OR REPLACE FUNCTION slow_write() RETURNS trigger LANGUAGE plpgsql
          AS 'BEGIN PERFORM pg_sleep(0.05); RETURN NEW; END';
        CREATE TRIGGER slow_write BEFORE INSERT OR UPDATE ON slow_accounts FOR EACH ROW EXECUTE FUNCTION slow_write();
  - name: insert
    read:
      sql: {datasource: shop, query: "SELECT id, 'new' AS status FROM customers WHERE id <= 60", key: id}
    write:
      table: {datasource: books, name: slow_accounts}
    workers: 10
  - name: update
    read:
      sql: {datasource: shop, query: "SELECT id, 'billed' AS status FROM customers WHERE id <= 60", key: id}
    write:
      table: {datasource: books, name: slow_accounts, mode: update}
    workers: 10

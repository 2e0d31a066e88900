-- A made-up shop: 200 customers and 10,000 orders, the same on every machine.
CREATE TABLE customers (id INTEGER PRIMARY KEY, name TEXT NOT NULL, tier TEXT NOT NULL);
CREATE TABLE orders (
  id INTEGER PRIMARY KEY, customer_id INTEGER NOT NULL REFERENCES customers, email TEXT NOT NULL,
  country TEXT NOT NULL, quantity INTEGER NOT NULL, unit_cents INTEGER NOT NULL, created_at TEXT NOT NULL);

WITH RECURSIVE n(i) AS (VALUES (1) UNION ALL SELECT i + 1 FROM n WHERE i < 200)
INSERT INTO customers SELECT i, 'Customer ' || i, iif(i % 10 = 0, 'gold', 'standard') FROM n;

WITH RECURSIVE n(i) AS (VALUES (1) UNION ALL SELECT i + 1 FROM n WHERE i < 10000)
INSERT INTO orders
SELECT i, i * 37 % 200 + 1, 'User.' || (i * 37 % 200 + 1) || '@Example.COM',
       substr('USDEFRJPBRINGB', i * 11 % 7 * 2 + 1, 2), i * 13 % 20, 100 + i * 7919 % 49900,
       datetime('2026-01-01', '+' || (i * 50) || ' minutes')
FROM n;

"""The benchmark's data: a table of orders, the same on every machine."""
import contextlib
import sqlite3
from pathlib import Path

COLUMNS = """customer_id INTEGER NOT NULL, email TEXT NOT NULL, country TEXT NOT NULL,
  quantity INTEGER NOT NULL, unit_cents INTEGER NOT NULL, created_at TEXT NOT NULL"""


def execute(path: Path, script: str) -> None:
    with contextlib.closing(sqlite3.connect(path)) as database:
        database.executescript(script)


def fetch_row(path: Path, query: str) -> tuple[object, ...]:
    with contextlib.closing(sqlite3.connect(path)) as database:
        return tuple(database.execute(query).fetchone())


def make_orders(path: Path, rows: int, text_key: bool = False) -> None:
    """One order in twenty has quantity 0. Customers and times are scattered; text keys rise, as ULIDs do."""
    key, value = ("TEXT NOT NULL", "printf('order-%012d', i)") if text_key else ("INTEGER", "i")
    execute(
        path,
        f"""
        CREATE TABLE orders (id {key} PRIMARY KEY, {COLUMNS});
        WITH RECURSIVE n(i, r) AS (
          VALUES (1, 16807) UNION ALL SELECT i + 1, r * 48271 % 2147483647 FROM n WHERE i < {rows})
        INSERT INTO orders
        SELECT {value}, 1 + r % 199999, 'User.' || (1 + r % 199999) || '@Example.COM',
               substr('USDEFRJPBRINGBKRCNNA', 1 + r / 7 % 10 * 2, 2), r / 73 % 20, 100 + r / 11 % 49900,
               datetime(1767225600 + r % 31536000, 'unixepoch')
        FROM n""",
    )

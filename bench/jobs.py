"""The reference job."""
import functools
import json
import os
import tempfile
from pathlib import Path

from orders import execute, make_orders

ROOT = Path(__file__).resolve().parents[1]
BUILD = Path(os.environ.get("BATCH_BUILD", ROOT / "build")).resolve()
BATCHCTL = str(BUILD / "batchctl")
BENCH_JOB = str(BUILD / "bench/bench_job")
MILLION = 1_000_000

ORDERS = "SELECT * FROM orders WHERE created_at >= :since"
BILL: list[object] = [
    {"filter": "quantity > 0"},
    {"set": {"order_id": "id", "email": "lower(email)", "total_cents": "quantity * unit_cents"}},
    {"keep": ["order_id", "customer_id", "email", "country", "total_cents", "created_at"]},
]


BOOKS = Path("books.db")

INVOICES = (
    "CREATE TABLE invoices (order_id INTEGER, customer_id INTEGER, email TEXT, country TEXT, "
    "total_cents INTEGER {}, created_at TEXT)"
)


def delete_databases(*names: str) -> None:
    """Deletes each database, with the files beside it."""
    for name in names:
        for path in Path().glob(name + "*"):
            path.unlink()


def reset_books(constraint: str = "") -> None:
    """Resets the books database and the repository."""
    delete_databases(BOOKS.name, "runs.db")
    execute(BOOKS, INVOICES.format(constraint))


@functools.cache
def get_orders_path(rows: int, text_key: bool = False) -> str:
    path = Path(f"orders-{rows}-{text_key}.db")
    make_orders(path, rows, text_key)
    return str(path)


def write_job_file(shop: str, books: object, locks: object = "", **fields: object) -> list[str]:
    step: dict[str, object] = {
        "name": "bill",
        "read": {"sql": {"datasource": "shop", "query": ORDERS, "key": "id"}},
        "process": BILL,
        "write": {"table": {"datasource": "books", "name": "invoices"}},
        **fields,
    }
    sources = {"shop": shop, "books": books, **({"locks": str(locks)} if locks else {})}
    job = {
        "name": "invoices",
        "params": {"since": {"type": "date", "default": "2026-01-01"}},
        "datasources": sources,
        "steps": [step],
    }
    with tempfile.NamedTemporaryFile("w", dir=".", suffix=".yaml", delete=False) as file:
        json.dump(job, file)
    return [BATCHCTL, "run", file.name]

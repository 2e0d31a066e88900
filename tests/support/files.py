"""Files of (id, n) in every format."""
import json

FORMATS = ["csv", "jsonl", "json", "fixed", "xml"]


def make_file_config(file_format, path, types=None, **extra_fields):
    """Returns the configuration of a file reader or writer."""
    columns = {name: {"width": 8} if file_format == "fixed" else {} for name in ("id", "n")}
    for name, kind in (types or {"id": "int", "n": "int"}).items():
        columns[name]["type"] = kind
    return {file_format: {"path": path, "columns": columns, **extra_fields}}


def write_records(path, file_format, records):
    """Writes `records` to `path`, one per line."""
    objects = [json.dumps({"id": id, "n": n}) for id, n in records]
    lines = {
        "csv": ["id,n", *(f"{id},{n}" for id, n in records)],
        "jsonl": objects,
        "json": ["[", ",\n".join(objects), "]"],
        "fixed": [f"{id:>8}{n:>8}" for id, n in records],
        "xml": ["<all>", *(f'<one id="{id}"><n>{n}</n></one>' for id, n in records), "</all>"],
    }[file_format]
    path.write_text("\n".join(lines) + "\n")

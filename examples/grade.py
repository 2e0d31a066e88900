"""A processor for `exec`: it writes one JSON line for each input line."""
import json
import sys


def grade(item: dict[str, object]) -> dict[str, object] | str | None:
    """An object is the new item, None filters it, and a string makes it a bad item."""
    score = item["score"]
    if score is None:
        return None
    if not isinstance(score, int):
        return f"{score!r} is no score"
    return {**item, "grade": "A" if score > 50 else "B"}


for line in sys.stdin:
    print(json.dumps(grade(json.loads(line))), flush=True)

"""Examples taken from the manual, so that they are run as they are printed."""
import re
import textwrap
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[2]
PAGES = {page.name: page for directory in (ROOT, ROOT / "docs") for page in sorted(directory.glob("*.md"))}

FENCED = r"^ *(?P<fence>```+|~~~+)(?P<language>[^\n]*)\n(?P<fenced>.*?)^ *(?P=fence)$"
INDENTED = r"(?<=\n\n)(?P<indented>(?: {4}[^\n]*\n)+)"


class Block(NamedTuple):
    page: str
    line: int
    language: str
    text: str

    @property
    def file(self) -> str | None:
        """The file name in the block's first-line comment, if any."""
        named = re.match(r"# ([\w.-]+\.\w+)\n", self.text)
        return named[1] if named and self.language in ("yaml", "ini") else None


def get_blocks(*pages: str) -> list[Block]:
    """Returns the code blocks of `pages` (default: all) in order. Indented blocks have no language."""
    found = []
    for page in pages or PAGES:
        text = PAGES[page].read_text()
        for match in re.finditer(f"{FENCED}|{INDENTED}", text, re.MULTILINE | re.DOTALL):
            line = text.count("\n", 0, match.start()) + 1
            code = textwrap.dedent(match["indented"] or match["fenced"])
            found.append(Block(page, line, match["language"] or "", code))
    return found


def find_block(page: str, text: str) -> Block:
    """Returns the only block of `page` that contains `text`, ignoring case."""
    [found] = [each for each in get_blocks(page) if text.lower() in each.text.lower()]
    return found


def get_trigger(kind: str) -> str:
    """Returns the trigger that limits a playlist's size, for the database `kind`."""
    return find_block("locks.md", f"-- {kind}\n").text.partition("\n")[2]

"""Runs a manual page's commands in one shell, and compares their output with the page."""
import contextlib
import os
import re
import shlex
import signal
from typing import NamedTuple

# Durations and the distribution of items among workers differ from run to run.
NONDETERMINISTIC = r"\b\d+(?:\.\d+)?m?s\b|\b\d+m\d\ds\b|[█░]+ [\d,]+"
END = "@@ exit "


class Command(NamedTuple):
    text: str
    displayed: list
    code: int = 0


def parse_commands(block):
    if block.file:
        return [Command(f"printf %s {shlex.quote(block.text)} > {block.file}", [])]
    if block.language == "sh":
        # A comment that begins with the step's name, bill, is what its command prints.
        displayed = [f"…{line}…" for line in re.findall(r"# (bill\W.*)", block.text)]
        return [Command(f"set -e\n{block.text}set +e", displayed)]
    before, *typed = re.split(r"^\$ ", block.text, flags=re.MULTILINE)
    assert not before, f"{block.page}:{block.line} does not begin with a command"
    found = []
    for text, *displayed in map(str.splitlines, typed):
        code = re.search(r"# exits with (\d+)$", text)
        found.append(Command(text, displayed, int(code[1]) if code else 0))
    return found


def normalize_line(line):
    return " ".join(re.sub(NONDETERMINISTIC, "~", line).split())


def contains_lines(printed, displayed):
    """Returns whether the output contains the documented lines, in order."""
    lines = map(normalize_line, printed.splitlines())
    patterns = (
        ".*".join(re.escape(part.strip()) for part in normalize_line(line).split("…")) for line in displayed
    )
    return all(any(re.fullmatch(pattern, line) for line in lines) for pattern in patterns)


def run_commands(project, typed):
    """Returns each command's output. The shell exits at the first unexpected exit code."""
    script = "".join(
        f'{command.text}\nended=$?; echo "{END}$ended"; [ $ended = {command.code} ] || exit 1\n'
        for command in typed
    )
    log = project.directory / "transcript.log"
    with log.open("a") as out:
        shell = project.start("-c", script, program="sh", stdout=out, stderr=out, start_new_session=True)
    try:
        code = project.finish(shell, code=None).returncode
    finally:
        # A page that fails may leave a server or a job in the background.
        with contextlib.suppress(ProcessLookupError):
            os.killpg(shell.pid, signal.SIGKILL)
    *printed, _ = re.split(rf"{END}\d+\n", log.read_text())
    assert code == 0, f"the shell ended early:\n{log.read_text()}"
    for command, text in zip(typed, printed, strict=True):
        assert contains_lines(text, command.displayed), f"$ {command.text}\n{text}\nis not\n" + "\n".join(
            command.displayed
        )
    return printed

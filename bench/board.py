"""Prints the table of every reader, processor and writer, through each interface, against a native baseline.

environment:
  BOARD_ROWS     the large size (1000000)
  BOARD_REPEATS  rounds at the large size, of which the median counts (1)
  BOARD_KEEP     a new working directory to keep. Each case has a subdirectory with its job and databases,
                 in which `sh reset.sh` prepares for `sh baseline.sh`, `sh yaml.sh` or `sh library.sh`
  BOARD_HOLD     seconds for which the database servers and the web service stay up after the table (0)
"""
import argparse
import fnmatch
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import board_files
import board_tables
from board_case import Case
from board_trial import Trial
from jobs import MILLION
from measure import Command, Result, run_once, run_with_peak

CASES = [*board_tables.make_cases(), *board_files.make_cases()]
SMALL, SMALL_REPEATS = 100, 3
LARGE = int(os.environ.get("BOARD_ROWS", MILLION))
REPEATS = int(os.environ.get("BOARD_REPEATS", 1))
KEEP = os.environ.get("BOARD_KEEP")
HEADINGS = [
    "case",
    "what",
    "rows",
    "baseline",
    "its time",
    "YAML",
    "C++",
    "server",
    f"ms for {SMALL} rows: baseline / YAML / C++ / server",
    "peak MB: YAML / C++ / server",
]


def time_case(case: Case, rows: int, repeats: int, run: Callable[[Command], Result]) -> list[Result]:
    trial = Trial(case, rows)
    rounds = [trial.run_round(run) for _ in range(repeats)]
    if not KEEP:
        shutil.rmtree(trial.directory)
    return [
        Result(statistics.median(each.seconds for each in results), max(each.megabytes for each in results))
        for results in zip(*rounds)
    ]


def format_cells(case: Case) -> list[str]:
    rows = max(LARGE // case.one_in, 2 * SMALL)
    small = time_case(case, SMALL, SMALL_REPEATS, lambda command: Result(run_once(command, []), 0))
    baseline, *results = time_case(case, rows, REPEATS, run_with_peak)
    return [
        f"{rows:,}",
        case.against,
        f"{baseline.seconds:.3g} s",
        *(f"{each.seconds / baseline.seconds:.2f}x" for each in results),
        " / ".join(f"{each.seconds * 1000:.0f}" for each in small),
        " / ".join(f"{each.megabytes:.0f}" for each in results),
    ]


def print_row(row: list[str]) -> None:
    print("|", " | ".join(row), "|", flush=True)


def print_table(cases: list[Case]) -> bool:
    """Continues after a case fails. Returns True if every case succeeded."""
    print_row(HEADINGS)
    print("|---" * len(HEADINGS) + "|")
    passed = True
    for case in cases:
        try:
            print_row([case.name, case.what, *format_cells(case)])
        except (AssertionError, SystemExit, subprocess.CalledProcessError) as error:
            print_row([case.name, case.what, "FAILED"])
            print(f"{case.name}: {error}", file=sys.stderr)
            passed = False
    return passed


def select_cases() -> list[Case]:
    parser = argparse.ArgumentParser(
        "bench/run board", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("names", nargs="*", help="cases or patterns; '*' includes the extra ones")
    parser.add_argument("--list", action="store_true", help="name the cases, and run none")
    arguments = parser.parse_args()
    if arguments.list:
        print("\n".join(f"{case.name:20}{case.what}{' (extra)' * case.extra}" for case in CASES))
        sys.exit()
    names: set[str] = set()
    for pattern in arguments.names:
        names.update(
            fnmatch.filter([case.name for case in CASES], pattern) or parser.error(f"no case is {pattern}")
        )
    return [case for case in CASES if (case.name in names if names else not case.extra)]


def main() -> None:
    cases = select_cases()
    # Debian's `psql` is a Perl script, which takes longer to start than the real one takes over 100 rows.
    programs = subprocess.check_output(["pg_config", "--bindir"], text=True).strip()
    os.environ["PATH"] = programs + os.pathsep + os.environ["PATH"]
    if KEEP:
        Path(KEEP).mkdir(parents=True)
    with tempfile.TemporaryDirectory() as directory:
        os.chdir(KEEP or directory)
        passed = print_table(cases)
        time.sleep(float(os.environ.get("BOARD_HOLD", 0)))
    sys.exit(0 if passed else 1)


if __name__ == "__main__":
    main()

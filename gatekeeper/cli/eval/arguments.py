"""Define the options that all `eval` subcommands share, and parsers for option values.

Each `parse_*` function is an argparse `type`: it raises `ArgumentTypeError` for invalid `text`.
"""

import argparse
import re
import shlex
import sys
from pathlib import Path

from gatekeeper.cli.output import strip_url_credentials
from gatekeeper.llm.prices import Price


def add_run_options(parser: argparse.ArgumentParser, questions_help: str) -> None:
    """Add `--questions` (described by `questions_help`), `--seed`, `--out` and `--work`."""
    parser.add_argument("--questions", type=parse_positive_int, metavar="N", help=questions_help)
    parser.add_argument(
        "--seed", dest="run_seed", type=int, default=0, metavar="N", help="random seed (default: 0)"
    )
    parser.add_argument(
        "--out",
        type=parse_directory,
        default="eval-results",
        metavar="DIR",
        help="output directory (default: eval-results)",
    )
    parser.add_argument(
        "--work",
        type=parse_directory,
        metavar="DIR",
        help="indexes and saved records (default: OUT/.work)",
    )


def create_directories(options: argparse.Namespace) -> Path:
    """Create the output and work directories, and return the work directory.

    New directories are private, since the results and the indexes quote the documents.
    """
    work_directory = Path(options.work or options.out / ".work")
    for directory in (options.out, work_directory):
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    return work_directory


def format_recorded_command() -> str:
    """Return the command line without URL credentials and options that cannot affect results."""
    from gatekeeper.evaluation.digests import INCIDENTAL_SETTINGS

    omitted_flags = {
        f"--{name.replace('_', '-')}" for name in (*INCIDENTAL_SETTINGS, "out", "work")
    }
    command, arguments = ["gatekeeper"], iter(sys.argv[1:])
    for argument in arguments:
        if argument in omitted_flags:
            next(arguments, None)  # Skip the flag's value too.
        elif argument != "--yes" and argument.partition("=")[0] not in omitted_flags:
            # If "?" precedes "@", any part of the URL after the scheme may belong to a secret.
            command.append(strip_url_credentials(re.sub(r"(?<=://).*\?.*@.*", "", argument)))
    return shlex.join(command)


def parse_list(text: str) -> list[str]:
    """Split `text` at commas and whitespace."""
    return text.replace(",", " ").split()


def parse_positive_int(text: str) -> int:
    """Parse `text` as an integer of at least 1."""
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a positive integer")
    return int(text)


def parse_non_negative_int(text: str) -> int:
    """Parse `text` as an integer of at least 0."""
    return 0 if text == "0" else parse_positive_int(text)


def parse_levels(text: str) -> list[int | None]:
    """Parse `text` as a list of distinct compression levels; `default` becomes None."""
    if not (items := parse_list(text)) or not {"1", "2", "3", "default"}.issuperset(items):
        raise argparse.ArgumentTypeError(f"{text!r} is not a list like 1,2,3,default")
    return list(dict.fromkeys(parse_budgets(text)))


def parse_budgets(text: str) -> list[int | None]:
    """Parse `text` as a list of token budgets; `default` becomes None."""
    return [None if item == "default" else parse_positive_int(item) for item in parse_list(text)]


def parse_depths(text: str) -> list[float]:
    """Parse `text` as a list of needle depths."""
    items = parse_list(text)
    if not all(re.fullmatch(r"\d*\.?\d+", item) for item in items):
        raise argparse.ArgumentTypeError(f"{text!r} is not a list like 0.1,0.5,0.9")
    return [float(item) for item in items]


def parse_price(text: str) -> Price:
    """Parse `text` as `IN,OUT`: dollars per million prompt tokens and output tokens."""
    if not re.fullmatch(r"\d*\.?\d+, ?\d*\.?\d+", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not two prices like 2.50,10")
    return Price(*map(float, parse_list(text)))


def parse_directory(text: str) -> Path:
    """Resolve `text` to the absolute path of a directory, which need not exist."""
    if (path := Path(text).expanduser().resolve()).is_file():
        raise argparse.ArgumentTypeError(f"{text!r} is a file, not a directory")
    return path

"""`gatekeeper read`: prints a section of an indexed document, or the text around a citation."""

import argparse
from pathlib import Path

from gatekeeper.cli.options import Subparsers, add_command, load_settings
from gatekeeper.cli.output import (
    print_json,
    print_lines,
    print_stderr,
    print_stdout,
    print_warnings,
)
from gatekeeper.retrieval.reading.result import DEFAULT_READ_BUDGET


def register_commands(subparsers: Subparsers) -> None:
    """Add the `read` command to `subparsers`."""
    parser = add_command(
        subparsers,
        "read",
        "print a section, or the text around a citation",
        run_read,
        common_settings=("index", "budget"),
    )
    parser.add_argument("source", metavar="SOURCE", help="a document id or an indexed file")
    parser.add_argument("--heading", metavar="TEXT", help="read the section under this heading")
    parser.add_argument("--quote", metavar="TEXT", help="read around this text")
    parser.add_argument("--location", metavar="TEXT", help="read around 'line 12' or 'page 3'")
    parser.add_argument("--start", metavar="N", type=int, help="read around this character offset")
    parser.add_argument("--end", metavar="N", type=int, help="the end offset of the citation")
    parser.add_argument("--cursor", metavar="CURSOR", help="continue from an earlier result")
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def run_read(options: argparse.Namespace) -> int:
    """Print the text that `options` selects, and return the exit code: 1 if it is not found."""
    from gatekeeper.api import Gatekeeper
    from gatekeeper.readers.files import resolve_path

    settings = load_settings(options)
    keeper, source = Gatekeeper(settings=settings, create=False), options.source
    if not keeper.documents([source]) and Path(source).is_file():
        source = str(resolve_path(source))
    names = ("heading", "quote", "location", "start", "end", "cursor")
    result = keeper.read_document(
        source,
        **{name: getattr(options, name) for name in names},
        budget=settings.budget or DEFAULT_READ_BUDGET,
    )
    print_warnings(result.warnings)
    if options.json:
        print_json(result)
    elif result.reason:
        print_stderr(f"Not found. {result.reason}")
        if result.outline:
            print_lines(map(str, result.outline))
    else:
        print_stderr(*map(str, result.outline), result.format_caption())
        print_stdout(result.format_text())
        for name, cursor in (("Earlier", result.previous_cursor), ("Later", result.next_cursor)):
            if cursor:
                print_stderr(f"{name} text: add --cursor {cursor}")
    return 1 if result.reason else 0

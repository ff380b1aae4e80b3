"""`gatekeeper index`, and the formatting of its report."""

import argparse
from typing import TYPE_CHECKING

from gatekeeper.cli.metadata import MetadataAction
from gatekeeper.cli.options import Subparsers, add_command, load_settings
from gatekeeper.cli.output import print_stderr, print_stdout, print_warnings

if TYPE_CHECKING:
    from gatekeeper.indexing.report import IndexReport


def register_commands(subparsers: Subparsers) -> None:
    """Add the `index` command to `subparsers`."""
    parser = add_command(
        subparsers,
        "index",
        "add files and directories to the index",
        run_index,
        common_settings=("index", "chunk_tokens", "language", "encoding"),
    )
    parser.add_argument("paths", nargs="+", metavar="PATH", help="a file or directory")
    group = parser.add_mutually_exclusive_group()
    group.add_argument(
        "--metadata",
        action=MetadataAction,
        metavar="KEY=VALUE",
        help="replace the metadata of these paths; repeat it for more keys or a list",
    )
    group.add_argument(
        "--clear-metadata",
        action="store_const",
        const={},
        dest="metadata",
        help="remove the metadata of these paths",
    )


def run_index(options: argparse.Namespace) -> int:
    """Index `options.paths`. Return exit code 1 if a file could not be read, otherwise 0."""
    from gatekeeper.api import Gatekeeper

    keeper = Gatekeeper(settings=load_settings(options), create=False)
    report = keeper.add(options.paths, metadata=options.metadata)
    print_index_failures(report)
    print_stdout(format_index_summary(report))
    return 1 if report.failed else 0


def print_index_failures(report: "IndexReport") -> None:
    """Print the read failures and warnings in `report` to standard error."""
    for name, cause in report.failed.items():
        extent = "part of " if name in report.partial else ""
        print_stderr(f"Cannot read {extent}{name}: {cause}")
    print_warnings(report.warnings)


def format_index_summary(report: "IndexReport") -> str:
    """Return the counts in `report` as one line."""
    skipped = ", ".join(f"{count} {reason}" for reason, count in report.skipped.items())
    partial = f" ({len(report.partial)} only in part)" if report.partial else ""
    missing = f", {report.missing_vectors} left to embed" if report.missing_vectors else ""
    return (
        f"{report.added} added, {report.updated} updated, {report.renamed} renamed, "
        f"{report.unchanged} unchanged, {report.removed} removed, "
        f"{len(report.failed)} failed{partial}; "
        f"{report.chunks} chunks written, {report.embedded} embedded{missing}."
    ) + (f" Skipped: {skipped}." if skipped else "")

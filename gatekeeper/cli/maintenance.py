"""`gatekeeper status` and `gatekeeper remove`."""

import argparse

from gatekeeper.cli.options import Subparsers, add_command, load_settings
from gatekeeper.cli.output import print_json, print_lines


def register_commands(subparsers: Subparsers) -> None:
    """Add the `status` and `remove` commands to `subparsers`."""
    status_parser = add_command(
        subparsers,
        "status",
        "show the index's size and its stale files",
        run_status,
        common_settings=("index",),
    )
    status_parser.add_argument("--json", action="store_true", help="print one JSON object")
    remove_parser = add_command(
        subparsers,
        "remove",
        "delete documents from the index",
        run_remove,
        common_settings=("index",),
    )
    remove_parser.add_argument(
        "paths", nargs="+", metavar="SOURCE", help="an id, file, directory or glob"
    )


def run_status(options: argparse.Namespace) -> int:
    """Print the status of the index that `options` names, and return the exit code."""
    from gatekeeper.api import Gatekeeper

    status = Gatekeeper(settings=load_settings(options), create=False).status()
    if options.json:
        print_json(status)
        return 0
    lines = [
        f"Index: {status.location} (format {status.format}, {status.bytes / 1e6:,.1f} MB)",
        f"{status.documents:,} documents ({status.files:,} files), {status.chunks:,} chunks",
        *(f"Embedder: {name}" for name in status.embedders),
        *(f"{state}: {name}" for name, state in status.stale.items()),
        *(f"unfinished: {name}" for name in status.unfinished),
        *(f"not readable: {name}: {error}" for name, error in status.failed.items()),
        *(f"read by an earlier release: {name}" for name in status.outdated),
        *(f"read in part: {name}: {problem}" for name, problem in status.problems.items()),
    ]
    if status.missing_vectors:
        lines.append(
            f"Vectors left to embed: {status.missing_vectors:,}. Each question embeds some, "
            "and `gatekeeper index` embeds all."
        )
    if status.stale or status.unfinished:
        lines.append("Run `gatekeeper index` on their directories to update the index.")
    if status.outdated:
        lines.append("To reread them, run `gatekeeper index` on files, and add uploads again.")
    print_lines(lines)
    return 0


def run_remove(options: argparse.Namespace) -> int:
    """Delete the documents that match `options.paths`, list them, and return the exit code."""
    from gatekeeper.api import Gatekeeper

    removed_ids = Gatekeeper(settings=load_settings(options), create=False).remove(options.paths)
    print_lines([*removed_ids, f"{len(removed_ids):,} removed."])
    return 0

"""`gatekeeper serve`: runs the HTTP server."""

import argparse
import logging
import os
from collections.abc import Sequence
from dataclasses import replace
from hashlib import sha256
from pathlib import Path
from typing import TYPE_CHECKING

from gatekeeper.cli.ask import open_gatekeeper
from gatekeeper.cli.index import format_index_summary, print_index_failures
from gatekeeper.cli.options import Subparsers, add_command, load_settings
from gatekeeper.cli.output import configure_logging, print_stderr
from gatekeeper.errors import require_extra
from gatekeeper.settings import Settings

if TYPE_CHECKING:
    from gatekeeper.indexing.report import IndexReport

EXAMPLE_QUESTIONS = {
    "Which firmware fixes BGP flaps?": "release-notes.md",
    "How many ports does the K-200 have?": "release-notes.md",
    "How quickly does the supplier respond to a critical fault?": "support-contract.txt",
    "When did fan 2 stop?": "edge-1.log",
}
"""The questions that `--example` suggests, each with the file that answers it."""
_DIGEST_CHARS = 12


def register_commands(subparsers: Subparsers) -> None:
    """Add the `serve` command to `subparsers`."""
    parser = add_command(
        subparsers,
        "serve",
        "serve the HTTP API, the proxy and the web page",
        run_serve,
        common_settings=(
            "index",
            "base_url",
            "anthropic_url",
            "keys_file",
            "proxy_level",
            "rollout",
            "measure_only",
        ),
    )
    parser.add_argument(
        "paths", nargs="*", metavar="PATH", help="index and serve these, and follow their changes"
    )
    parser.add_argument(
        "--host", default="127.0.0.1", help="address to bind; any but loopback needs an API key"
    )
    parser.add_argument(
        "--port", type=int, default=8080, metavar="N", help="port to bind (default: 8080)"
    )
    parser.add_argument("--example", action="store_true", help="serve the bundled corpus")


def run_serve(options: argparse.Namespace) -> int:
    """Serve on `options.host` and `options.port` until stopped, and return the exit code."""
    with require_extra("server", "gatekeeper serve"):
        from gatekeeper.server.startup import run_server
        from gatekeeper.server.watcher import PathWatcher
    from gatekeeper.api import Gatekeeper
    from gatekeeper.readers.files import resolve_path

    settings, watcher, suggested_questions = load_settings(options), None, {}
    if options.paths and not options.example:
        roots = [resolve_path(path) for path in options.paths]
        if not options.index and settings.index == Settings.index:
            settings = replace(settings, index=_build_index_path(roots))
        keeper = Gatekeeper(settings=settings, create=False)
        watcher = PathWatcher(keeper, roots, _ReportPrinter().print_report)
        print_stderr(f"Indexing {', '.join(options.paths)}.")
    else:
        keeper = open_gatekeeper(options, settings)
    if options.example:
        directory = resolve_path(options.paths[0])
        suggested_questions = {
            question: str(directory / name) for question, name in EXAMPLE_QUESTIONS.items()
        }
    configure_logging("%(asctime)s %(levelname)s %(message)s")
    # At INFO, progress bars would write document names to the log.
    logging.getLogger("gatekeeper").setLevel(logging.WARNING)
    logging.getLogger("gatekeeper.server").setLevel(logging.INFO)
    with keeper.embed_in_background():
        run_server(
            keeper,
            options.host,
            options.port,
            watcher=watcher,
            suggested_questions=suggested_questions,
        )
    return 0


def _build_index_path(roots: Sequence[Path]) -> str:
    """Return an index directory for `roots` alone: the default index may hold private files."""
    relative_paths = sorted({os.path.relpath(root) for root in roots})
    digest = sha256(os.fsencode("\0".join(relative_paths))).hexdigest()
    return str(Path(Settings.index, f"served-{digest[:_DIGEST_CHARS]}"))


class _ReportPrinter:
    """Prints the summary of the first indexing run, and each failure when it first occurs."""

    def __init__(self) -> None:
        self._previous_failures: dict[str, str] | None = None

    def print_report(self, report: "IndexReport") -> None:
        """Print what is new in `report` to standard error."""
        known_failures = self._previous_failures or {}
        new_failures = {
            path: cause
            for path, cause in report.failed.items()
            if known_failures.get(path) != cause
        }
        print_index_failures(replace(report, failed=new_failures))
        if self._previous_failures is None:
            print_stderr(format_index_summary(report))
        self._previous_failures = report.failed

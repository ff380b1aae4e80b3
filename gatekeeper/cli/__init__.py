"""The command line. Commands import the pipeline only when they run, so `--help` stays fast."""

import argparse
import atexit
import gc
import io
import logging
import os
import sys
from collections.abc import Sequence
from contextlib import suppress

from gatekeeper.cli import ask, chat, compress, eval, index, maintenance, mcp, read, serve
from gatekeeper.cli.options import CommandParser
from gatekeeper.cli.output import configure_logging, print_stderr, strip_url_credentials
from gatekeeper.errors import GatekeeperError
from gatekeeper.terminal import format_line
from gatekeeper.version import __version__

# By shell convention, 128 plus the signal number.
_SIGINT_EXIT_CODE = 130
_SIGPIPE_EXIT_CODE = 141
# With the default of 700, the collector repeatedly scans the objects that imports create.
_GC_THRESHOLD = 50_000


def run_process() -> int:
    """Run `main` with the settings for a process that does nothing else. Return its exit code."""
    gc.set_threshold(_GC_THRESHOLD)
    # The matrices are small, and idle OpenBLAS threads spin on the cores that the models need.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    exit_codes: list[int] = []
    # Registered before any command's exit handlers, so it runs after them.
    atexit.register(_exit_without_teardown, exit_codes)
    exit_codes.append(main())
    return exit_codes[0]


def _exit_without_teardown(exit_codes: list[int]) -> None:
    """If `main` returned, exit with its code without freeing each model and module."""
    for exit_code in exit_codes:
        for stream in filter(None, (sys.stdout, sys.stderr)):
            with suppress(OSError):
                stream.flush()
        os._exit(exit_code)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command in `arguments` (default: `sys.argv[1:]`) and return its exit code."""
    options = _parse_arguments(arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="replace")
    configure_logging("%(message)s")
    logging.getLogger("gatekeeper").setLevel(logging.INFO)
    logging.getLogger("psycopg").setLevel(logging.ERROR)  # Its warnings duplicate `StoreError`.
    try:
        exit_code: int = options.handler(options)
        sys.stdout.flush()
    except BrokenPipeError:
        # Redirect stdout so that the flush at interpreter shutdown does not fail again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _SIGPIPE_EXIT_CODE
    except (GatekeeperError, OSError) as error:
        print_stderr(f"error: {error}")
        return 1
    except KeyboardInterrupt:
        return _SIGINT_EXIT_CODE
    return exit_code


def _parse_arguments(arguments: Sequence[str] | None) -> argparse.Namespace:
    parser = CommandParser(
        prog="gatekeeper", description="Decides what a large language model gets to read."
    )
    parser.add_argument("--version", action="version", version=__version__)
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")
    for module in (index, maintenance, ask, chat, read, compress, serve, mcp):
        module.register_commands(subparsers)
    eval.register_commands(subparsers)
    options = argparse.Namespace()
    _, unparsed = parser.parse_known_args(arguments, options)
    if not unparsed:
        return options
    # argparse stops collecting paths at the first flag, and returns later paths as unparsed.
    if not hasattr(options, "paths") or any(argument.startswith("-") for argument in unparsed):
        listing = format_line(" ".join(map(strip_url_credentials, unparsed)))
        parser.error(f"unrecognized arguments: {listing}")
    options.paths += unparsed
    return options

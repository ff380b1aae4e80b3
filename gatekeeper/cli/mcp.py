"""`gatekeeper mcp`: serves the Model Context Protocol on standard input and output."""

import argparse
import os
from contextlib import ExitStack
from copy import deepcopy

from gatekeeper.cli.ask import open_gatekeeper
from gatekeeper.cli.options import Subparsers, add_command, load_settings


def register_commands(subparsers: Subparsers) -> None:
    """Add the `mcp` command to `subparsers`."""
    parser = add_command(
        subparsers,
        "mcp",
        "serve tools to an agent, over MCP on stdio",
        run_mcp,
        common_settings=("index", "budget"),
    )
    parser.add_argument(
        "paths", nargs="*", metavar="PATH", help="index these as needed, and search them only"
    )
    parser.add_argument("--example", action="store_true", help="search the bundled corpus")


def run_mcp(options: argparse.Namespace) -> int:
    """Serve the index that `options` names until the client disconnects; return the exit code."""
    from gatekeeper.integrations.index_loader import BackgroundIndexLoader, SearchScope
    from gatekeeper.integrations.mcp import build_server
    from gatekeeper.readers.files import resolve_path

    background_tasks = ExitStack()

    def open_scope() -> SearchScope:
        # `open_gatekeeper` appends to `paths`, and the loader retries this function on failure.
        options_copy = deepcopy(options)
        keeper = open_gatekeeper(options_copy)
        background_tasks.enter_context(keeper.embed_in_background())
        return SearchScope(keeper, [str(resolve_path(path)) for path in options_copy.paths] or None)

    settings = load_settings(options)
    loader = BackgroundIndexLoader(open_scope)
    with background_tasks:
        build_server(loader, settings).run("stdio")
    if loader.is_running:
        # The client disconnected during indexing. The index is crash-safe, whereas a normal
        # interpreter shutdown would wait for the indexing threads or crash inside a model.
        os._exit(0)
    return 0

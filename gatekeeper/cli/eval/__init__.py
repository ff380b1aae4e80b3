"""Define the `gatekeeper eval` command and its subcommands."""

from gatekeeper.cli.eval import compression, retrieval
from gatekeeper.cli.options import Subparsers


def register_commands(subparsers: Subparsers) -> None:
    """Add the `eval` command to `subparsers`."""
    description = "evaluate retrieval and compression"
    parser = subparsers.add_parser("eval", help=description, description=description)
    eval_subparsers = parser.add_subparsers(required=True, metavar="KIND")
    retrieval.register_commands(eval_subparsers)
    compression.register_commands(eval_subparsers)

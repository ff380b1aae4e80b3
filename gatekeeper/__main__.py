"""Entry point for `python -m gatekeeper`."""

import sys

from gatekeeper.cli import run_process

sys.exit(run_process())

"""Paths of the files that tests read."""

from pathlib import Path

import gatekeeper

EXAMPLE_DIRECTORY = Path(gatekeeper.__file__).parent / "example"
FIXTURE_DIRECTORY = Path(__file__).parents[1] / "fixtures"
SCRIPT_DIRECTORY = Path(__file__).parents[2] / "scripts"

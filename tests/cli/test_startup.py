"""A command loads only what it needs, and exits without losing output."""

import re
import subprocess
import sys

from gatekeeper.text.lazy_patterns import compile_lazily

EXIT_HANDLER_PROGRAM = """
import atexit, sys
from gatekeeper import cli

def main():
    atexit.register(print, "handler", end="")
    return 3

cli.main = main
sys.exit(cli.run_process())
"""


def test_run_process_with_exit_handler_keeps_its_output_and_the_exit_code() -> None:
    command = [sys.executable, "-E", "-c", EXIT_HANDLER_PROGRAM]
    process = subprocess.run(command, capture_output=True, text=True)
    assert (process.returncode, process.stdout) == (3, "handler")


def test_import_of_api_loads_no_optional_library() -> None:
    program = "import sys, gatekeeper.api; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert not {"faiss", "openai", "pydantic", "tiktoken", "tqdm"}.intersection(modules)


def test_compile_lazily_with_flags_applies_them_on_first_use() -> None:
    assert compile_lazily("(").pattern == "("
    assert compile_lazily("я+", re.IGNORECASE).findall("Яя a я") == ["Яя", "я"]

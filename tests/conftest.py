"""Pytest configuration and the fixtures that most test modules use."""

import os
import signal
import subprocess
import sys

import pytest
from hypothesis import settings

from gatekeeper import Gatekeeper

from support.paths import EXAMPLE_DIRECTORY

pytest_plugins = [
    "support.servers",
    "support.server_process",
    "support.databases",
    "support.browser",
]
settings.register_profile("quick", derandomize=True, max_examples=60, deadline=None, database=None)
settings.load_profile("quick")
os.environ["HAYSTACK_TELEMETRY_ENABLED"] = "false"  # Haystack reads it on import.

_REAL_SERVER_FIXTURES = {"browser", "ollama_embedder_url", "ollama_url", "postgres", "valkey"}


@pytest.hookimpl(tryfirst=True)  # The marks must exist before `-m` deselects tests.
def pytest_collection_modifyitems(items):
    """Add the `real_server` mark to each test that depends on a real server's fixture."""
    for item in items:
        if _REAL_SERVER_FIXTURES.intersection(item.fixturenames):
            item.add_marker(pytest.mark.real_server)


@pytest.fixture(scope="session", autouse=True)
def enable_keyboard_interrupt():
    """Handle SIGINT, which a shell's background job and its children otherwise ignore."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session", autouse=True)
def no_user_settings(tmp_path_factory):
    """Hide the developer's API keys, URLs and config file from all tests."""
    empty_config = tmp_path_factory.mktemp("config") / "config.toml"
    empty_config.touch()
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith(("OPENAI_", "ANTHROPIC_", "GATEKEEPER_")):
                patch.delenv(name)
        patch.setenv("GATEKEEPER_CONFIG", str(empty_config))
        yield


@pytest.fixture(scope="session")
def example_index(tmp_path_factory, no_user_settings):
    """Index the bundled example documents once, and return the index directory."""
    index_directory = tmp_path_factory.mktemp("example") / "index"
    Gatekeeper(index_directory).add(EXAMPLE_DIRECTORY)
    return index_directory


@pytest.fixture
def example_keeper(example_index):
    """Return a `Gatekeeper` on the shared example index, which tests must not modify."""
    return Gatekeeper(example_index)


@pytest.fixture
def keeper(tmp_path):
    """Return a `Gatekeeper` on a new, empty SQLite index."""
    return Gatekeeper(tmp_path / "index")


@pytest.fixture
def run_cli(tmp_path):
    """Return a function that runs the `gatekeeper` command in a subprocess, in `tmp_path`.

    The function takes the command's arguments, `stdin`, and environment variables as keywords.
    """

    def run_command(*arguments, stdin=None, **environment):
        return subprocess.run(
            [sys.executable, "-m", "gatekeeper", *map(str, arguments)],
            cwd=tmp_path,
            env=os.environ | environment,
            input=stdin,
            capture_output=True,
            encoding="utf-8",
        )

    return run_command

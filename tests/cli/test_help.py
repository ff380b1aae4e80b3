"""Tests of `--help` and `--help-all`."""

import re

import pytest

from gatekeeper.cli import main
from gatekeeper.settings import SECRET_SETTINGS, ServerSettings, Settings, get_setting_specs

COMMANDS = [
    *("index", "status", "remove", "ask", "chat", "compress", "serve", "mcp"),
    *("eval needle", "eval qa", "eval compress"),
]


@pytest.fixture
def get_help(capsys, monkeypatch):
    """Return a function that gives a command's help text at 80 columns."""
    monkeypatch.setenv("COLUMNS", "80")

    def get_help_text(command, flag):
        with pytest.raises(SystemExit) as exit_info:
            main([*command.split(), flag])
        assert exit_info.value.code == 0
        return capsys.readouterr().out

    return get_help_text


@pytest.mark.parametrize("command", COMMANDS)
def test_help_fits_50_lines_and_mentions_help_all(get_help, command):
    help_text = get_help(command, "--help")
    assert len(help_text.splitlines()) <= 50
    assert "--help-all" in help_text


@pytest.mark.parametrize("command", COMMANDS)
def test_help_all_lists_every_setting_flag_of_command(get_help, command):
    help_text = get_help(command, "--help-all")
    specs = set(get_setting_specs(Settings))
    excluded_specs = {spec for spec in specs if spec.name in SECRET_SETTINGS}
    if command != "serve":
        excluded_specs.update(get_setting_specs(ServerSettings))
    listed_flags = set(re.findall(r"(?m)^  (--[\w-]+)", help_text))
    assert {spec for spec in specs if spec.flag in listed_flags} == specs - excluded_specs
    assert "\ncompression tuning:\n" in help_text


def test_flag_omitted_from_help_is_parsed(get_help, capsys):
    assert "--head-tokens" not in get_help("ask", "--help")
    assert main(["ask", "Who signs?", "--head-tokens", "2.5"]) == 1
    assert "head_tokens is '2.5'" in capsys.readouterr().err

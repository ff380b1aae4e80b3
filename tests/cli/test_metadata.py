"""The flags `--metadata`, `--clear-metadata` and `--where`."""

import argparse
import json

import pytest

from gatekeeper import Gatekeeper
from gatekeeper.cli.metadata import MetadataAction, WhereAction


def parse_values(action, *values):
    parser = argparse.ArgumentParser(exit_on_error=False)
    parser.add_argument("--flag", action=action)
    return parser.parse_args([f"--flag={value}" for value in values]).flag


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("2026", 2026),
        ("0.5", 0.5),
        ("true", True),
        ('"42"', "42"),
        ("[a, 1]", ["a", 1]),
        ('["a,b"]', ["a,b"]),
        *((text, text) for text in ("007", "1.10", "12e3", "NaN", "null", "a=b, c", "2026-03-01")),
    ],
)
def test_metadata_action_types_value(text, expected):
    assert repr(parse_values(MetadataAction, f"key={text}")) == repr({"key": expected})


def test_where_action_combines_conditions():
    where = parse_values(WhereAction, "year >= 2025", "year<2027.50", "id=4", "id=b", "tags!=old")
    assert where == {
        "year": {"gte": 2025, "lt": 2027.5},
        "id": {"eq": [4, "4", "b"]},
        "tags": {"ne": ["old"]},
    }


@pytest.mark.parametrize(
    ("action", "text"), [(MetadataAction, "team"), (WhereAction, "year"), (WhereAction, "year=>1")]
)
def test_action_with_invalid_syntax_names_argument(action, text):
    with pytest.raises(argparse.ArgumentError, match=repr(text)):
        parse_values(action, text)


def test_index_with_metadata_lets_ask_filter_by_it(run_cli, tmp_path):
    for name in ("Heron", "Otter"):
        (tmp_path / f"{name}.md").write_text(f"The guest wifi is called {name}.")
    run_cli(
        "index", "Heron.md", "--metadata", "year=2026", "--metadata=tags=a", "--metadata=tags=b"
    )
    conditions = ["--where", "year>=2025", "--where", "tags=a"]
    result = run_cli("ask", "What is the guest wifi called?", ".", "--json", *conditions)
    passages = json.loads(result.stdout)["passages"]
    assert [passage["source"] for passage in passages] == [str(tmp_path / "Heron.md")]
    assert run_cli("index", ".", "--clear-metadata").returncode == 0
    assert not Gatekeeper(tmp_path / "index").documents(where={"year": 2026})

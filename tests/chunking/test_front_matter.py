"""The conversion of YAML front matter to metadata."""

import pytest

from gatekeeper import Document, gate
from gatekeeper.chunking.chunker import chunk_document
from gatekeeper.chunking.markdown import read_document_front_matter


def build_document(front_matter):
    return Document("note", f"---\n{front_matter}\n---\nThe body.")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("2026", 2026),
        ("2.5", 2.5),
        ("True", True),
        ("'7'", "7"),
        ("2026-3-1 9:30:00", "2026-03-01T09:30:00"),
        ("[a, 1, null, 2026-03-01]", ["a", 1, "2026-03-01"]),
        ("\n  - a\n  - b", ["a", "b"]),
        *((text, text) for text in ("NO", "010", "12:30", ".nan", "2026-13-45", "9" * 30)),
        ("!!python/name:os.getcwd text", "text"),
        *((text, None) for text in ("", "{a: 1}", "[[1]]")),
    ],
)
def test_read_document_front_matter_converts_value(text, expected):
    value = read_document_front_matter(build_document(f"key: {text}")).get("key")
    assert repr(value) == repr(expected)


@pytest.mark.parametrize(
    "invalid_line",
    [
        "title: Setup: part one",
        "tags: [a",
        "tags: *missing",
        pytest.param("tags: " + "[" * 30_000 + "]" * 30_000, id="deep"),
        pytest.param(f"a: &a [{'x,' * 1000}]\n" + "b: *a\n" * 100, id="aliases"),
    ],
)
def test_chunk_document_with_invalid_front_matter_keeps_it_as_text(invalid_line):
    document = build_document(f"owner: Ines Haddad\n{invalid_line}")
    assert read_document_front_matter(document) == {}
    assert "Ines Haddad" in next(chunk_document(document)).text


def test_gate_puts_front_matter_under_callers_metadata():
    text = "---\nurl: /wifi\nteam: lab\ntenant: a\n---\nThe guest wifi is called Heron."
    context = gate("What is the guest wifi called?", [Document("d", text, metadata={"team": "it"})])
    assert context.passages[0].metadata == {"url": "/wifi", "team": "it"}

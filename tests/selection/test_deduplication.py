"""Facts are duplicates only if they state the same thing in the same section of one source."""

import pytest

from gatekeeper import Document, gate
from gatekeeper.chunking.chunker import chunk_document
from gatekeeper.scoring.scorer import Fact, ScoredChunk
from gatekeeper.scoring.selection_types import Rejection
from gatekeeper.selection.selector import select_chunks

FACT = "The cold room is kept at 4 degrees."
DIFFERENT_VALUES = [
    ("The freezer alarm triggers at {} °C.", "-8", "8", "When does the freezer alarm trigger?"),
    ("The freezer alarm triggers at {} °C.", "−8", "+8", "When does the freezer alarm trigger?"),
    ("The May balance was {} euros.", "(730)", "730", "What was the May balance?"),
    ("A day ticket costs {}.", "£12", "€12", "What does a day ticket cost?"),
    ("The uplink carries {}.", "40 Mb/s", "40 MB/s", "How much does the uplink carry?"),
    ("The valve opens at {} bar.", "< 3", "> 3", "At what pressure does the valve open?"),
    ("The parser is written in {}.", "F#", "F*", "What is the parser written in?"),
    ("| Option | Offered |\n|---|---|\n| Breakfast | {} |", "✓", "✗", "Is breakfast offered?"),
]


def select_last_sentences(documents):
    """Select with each chunk's last sentence as its fact, and return the rejection reasons."""
    scored_chunks = [
        ScoredChunk(chunk, 0.9, (Fact(len(chunk.sentences) - 1, 1.0),), "test")
        for document in documents
        for chunk in chunk_document(document)
    ]
    selection = select_chunks(scored_chunks, threshold=0.6, max_chunks=10)
    return list(selection.rejections.values())


@pytest.mark.parametrize(("template", "first", "second", "question"), DIFFERENT_VALUES)
def test_context_values_differing_in_symbol_are_shown_with_their_sources(
    keeper, template, first, second, question
):
    texts = {"a": template.format(first), "b": template.format(second)}
    keeper.add(Document(source, text) for source, text in texts.items())
    context = keeper.context(question)
    shown = {passage.source: passage.shown for passage in context.passages}
    for source, text in texts.items():
        assert text.splitlines()[-1] in shown.get(source, ""), context.candidates
        assert text.splitlines()[-1] in context.text


@pytest.mark.parametrize(("template", "first", "second", "question"), DIFFERENT_VALUES)
def test_gate_strings_differing_in_symbol_are_both_shown(template, first, second, question):
    passages = [template.format(first), template.format(second)]
    context = gate(question, passages)
    assert all(text.splitlines()[-1] in context.text for text in passages), context.candidates


def test_context_equal_line_in_two_files_is_shown_for_both(keeper, tmp_path):
    (directory := tmp_path / "configs").mkdir()
    for name in ("oak", "elm"):
        text = f"hostname {name}\ninterface Vlan30\n ip address 198.51.100.7 255.255.255.0\n"
        (directory / f"{name}.cfg").write_text(text)
    keeper.add(directory)
    context = keeper.context("Which switch has 198.51.100.7?")
    titles = [passage.title for passage in context.passages if "198.51.100.7" in passage.shown]
    assert sorted(titles) == ["elm.cfg", "oak.cfg"]
    assert "elm.cfg" in context.text and "oak.cfg" in context.text


def test_gate_repeated_string_is_shown_once():
    context = gate("How cold is the cold room?", [FACT, FACT])
    assert context.text.count(FACT) == 1
    assert [candidate.fate for candidate in context.candidates] == ["kept", "duplicate"]


def test_select_chunks_fact_differing_in_whitespace_is_duplicate():
    documents = [Document("passage 1", FACT), Document("passage 2", FACT.replace(" is", "  is"))]
    assert select_last_sentences(documents) == [Rejection.DUPLICATE]


@pytest.mark.parametrize(
    "documents",
    [
        [Document("a", FACT), Document("b", FACT)],
        [Document("a", f"# Bakery\n\n{FACT}\n\n# Dairy\n\n{FACT}")],
        [Document(f"passage {n}", f"interface Vlan{n}\n mtu 1400") for n in (1, 2)],
    ],
    ids=["source", "heading", "lead"],
)
def test_select_chunks_equal_text_in_other_context_is_not_duplicate(documents):
    assert select_last_sentences(documents) == []

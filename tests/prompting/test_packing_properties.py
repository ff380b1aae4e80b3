"""Invariants of packing, on generated Markdown with random probabilities instead of a model."""

import re
from dataclasses import dataclass, replace
from itertools import count, pairwise
from random import Random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gatekeeper import Document, Settings
from gatekeeper.chunking.chunker import chunk_document
from gatekeeper.chunking.region import build_regions, join_chunks
from gatekeeper.prompting.packing import pack_evidence
from gatekeeper.prompting.passages import build_passage
from gatekeeper.results import GAP_MARKER
from gatekeeper.scoring.scorer import Fact, ScoredChunk
from gatekeeper.scoring.selection_types import ScoredRegion
from gatekeeper.text.masking import MASK
from gatekeeper.text.tokens import count_tokens

SECRET = "Zx81kQ7vLm2Rt5Wp"
CREDENTIAL = f"password={SECRET}"
# Each generated sentence has one serial number, consecutive in its document. Headings have none.
SERIAL_NUMBER = re.compile(r"\bn(\d+)x\b")
CAPTION_LINE = re.compile(r"^\[S*\d+\] .*$", re.MULTILINE)
BLOCK_TEMPLATES = {
    "paragraph": ("", "The pump {id} runs at low speed. ", ""),
    "bullets": ("Pack these {id} parts:\n\n", "- One spare {id} gasket\n", ""),
    "steps": ("Follow the {id} steps:\n", "{number}. Close the {id} valve.\n", ""),
    "questions": ("", "Is the {id} tank full?\nYes, the {id} tank is full.\n\n", ""),
    "table": ("Prices of {id}\n\n| Part {id} | Price |\n|---|---|\n", "| {id} | {number} |\n", ""),
    "code": ("```python\n", "start_pump({id})\n", "```"),
    "nested code": ("Run the {id} script:\n\n~~~\n", "if ({id}) {{\n  stop({id});\n}}\n", "~~~"),
}


def build_markdown(blocks, newline):
    """Return Markdown for `blocks`, which are pairs of a block type and a size."""
    serial_numbers, parts = count(), []
    for index, (kind, size) in enumerate(blocks):
        if kind == "heading":
            parts.append(f"{'#' * (1 + size % 3)} Section {index}")
            continue
        prefix, item, suffix = BLOCK_TEMPLATES[kind]
        items = (item.format(id="{id}", number=number) for number in range(1, size + 1))
        parts.append((prefix + "".join(items) + suffix).strip())
    text = "\n\n".join([*parts, "The manual {id} ends here.\n"])
    return re.sub(r"\{id\}", lambda _: f"n{next(serial_numbers)}x", text).replace("\n", newline)


@dataclass(frozen=True)
class Corpus:
    """Document texts, their chunk size, and the seed of their random scores."""

    texts: list[str]
    chunk_tokens: int
    seed: int


markdown_texts = st.builds(
    build_markdown,
    st.lists(
        st.tuples(st.sampled_from(["heading", "heading", *BLOCK_TEMPLATES]), st.integers(1, 16)),
        min_size=2,
        max_size=7,
    ),
    st.sampled_from(["\n", "\r\n"]),
)
chunk_sizes = st.sampled_from([20, 50, 200])
seeds = st.integers(0, 10_000)
corpora = st.builds(Corpus, st.lists(markdown_texts, min_size=1, max_size=2), chunk_sizes, seeds)
budgets = st.none() | st.integers(20, 600)


def build_scored_regions(corpus):
    """Return regions of a random subset of the chunks, and the selected chunks, best first."""
    rng = Random(corpus.seed)
    chunks = [
        chunk
        for index, text in enumerate(corpus.texts)
        for chunk in chunk_document(Document(f"manual{index}", text), corpus.chunk_tokens)
    ]
    loaded = rng.sample(chunks, len(chunks) - rng.randint(0, len(chunks) // 4))
    selected = [
        ScoredChunk(chunk, 0.9, (Fact(rng.randrange(len(chunk.sentences)), 1.0),), "test")
        for chunk in loaded[: rng.randint(1, 5)]
    ]
    ranks = {scored.chunk.key: (rank, scored) for rank, scored in enumerate(selected)}
    scored_regions = []
    for region in build_regions(loaded):
        members = {i: ranks[item.key] for i, item in enumerate(region.members) if item.key in ranks}
        probabilities = [rng.random() if rng.random() < 0.2 else 1e-5 for _ in region.texts]
        if members:
            scored_regions.append(ScoredRegion(region, np.float32(probabilities), members))
    return scored_regions, selected


def pack_corpus(corpus, *, mask=False, **settings):
    regions, selected = build_scored_regions(corpus)
    return pack_evidence(regions, selected, Settings(**settings), is_list=False, mask=mask)


def build_result(packed):
    return build_passage(packed, {item.chunk.key: item for item in packed.selected}, max_facts=3)


def get_head_text(evidence):
    return evidence.text.partition("Best passage")[0].strip()


def split_passage_bodies(evidence):
    return CAPTION_LINE.split(evidence.text)[1:]


def get_source_text(corpus, source):
    return corpus.texts[int(source.removeprefix("manual"))]


def format_location(text, start, length):
    first, last = (text.count("\n", 0, offset) + 1 for offset in (start, start + length))
    return f"line {first}" if first == last else f"lines {first}-{last}"


@given(markdown_texts, chunk_sizes)
def test_join_chunks_whole_document_equals_source_text(text, chunk_tokens):
    chunks = list(chunk_document(Document("manual", text), chunk_tokens))
    joined = join_chunks(chunks)
    assert chunks[0].gap + joined.text == text.rstrip()
    assert [joined.text[sentence.start : sentence.end] for sentence in joined.sentences] == [
        chunk.get_sentence_text(index) for chunk in chunks for index in range(len(chunk.sentences))
    ]


@pytest.mark.parametrize("has_gaps", [True, False], ids=["format 2", "format 1"])
@given(markdown_texts, chunk_sizes, seeds)
def test_join_chunks_any_range_keeps_line_numbers(has_gaps, text, chunk_tokens, seed):
    chunks = list(chunk_document(Document("manual", text), chunk_tokens))
    if not has_gaps:
        chunks = [replace(chunk, gap=None, open_fence="") for chunk in chunks]
    joined = join_chunks(chunks[seed % len(chunks) :])
    for match in SERIAL_NUMBER.finditer(joined.text):
        assert joined.locate_span(*match.span()) == format_location(text, text.index(match[0]), 0)


@given(corpora, st.integers(1, 600), st.integers(0, 300), st.booleans())
def test_pack_evidence_any_limits_stays_within_them(corpus, budget, head_tokens, tail):
    evidence = pack_corpus(corpus, budget=budget, head_tokens=head_tokens, tail=tail)
    assert count_tokens(evidence.text) <= budget
    assert count_tokens(get_head_text(evidence)) <= head_tokens


@given(corpora, st.integers(1, 30), st.integers(0, 30))
def test_pack_evidence_tiny_limits_terminates(corpus, budget, head_tokens):
    evidence = pack_corpus(corpus, budget=budget, head_tokens=head_tokens)
    assert count_tokens(evidence.text) <= budget
    assert bool(evidence.text) == bool(evidence.passages)


@given(corpora, st.integers(0, 100))
def test_pack_evidence_no_budget_keeps_best_fact_and_head_limit(corpus, head_tokens):
    _, (best, *_) = build_scored_regions(corpus)
    evidence = pack_corpus(corpus, head_tokens=head_tokens)
    assert count_tokens(get_head_text(evidence)) <= head_tokens
    best_fact = best.chunk.get_sentence_text(best.facts[0].sentence_index)
    assert best_fact.strip("# ") in evidence.text.partition("Best passage")[2]


@given(corpora, budgets)
def test_build_passage_any_excerpt_has_verbatim_quotes_at_their_offsets(corpus, budget):
    evidence = pack_corpus(corpus, budget=budget)
    for packed in evidence.passages:
        passage = build_result(packed)
        source_text = get_source_text(corpus, passage.source)
        origin = source_text.index(passage.text)
        for quote in passage.quotes + (passage.extract.quotes if passage.extract else []):
            assert (
                passage.text[quote.passage_offset : quote.passage_offset + len(quote.text)]
                == quote.text
            )
            expected = format_location(source_text, origin + quote.passage_offset, len(quote.text))
            assert quote.location == expected
        body_quotes = [quote for quote in passage.quotes if not quote.text.startswith("#")]
        assert all(quote.text in evidence.text for quote in body_quotes)


@given(corpora, budgets)
def test_pack_evidence_non_adjacent_sentences_have_marker_or_label_between(corpus, budget):
    for body in split_passage_bodies(pack_corpus(corpus, budget=budget)):
        for run in body.split(GAP_MARKER):
            numbers = list(map(int, SERIAL_NUMBER.findall(run)))
            assert all(second == first + 1 for first, second in pairwise(numbers)), body


@given(corpora, budgets, st.booleans())
def test_pack_evidence_head_passages_of_one_source_are_in_document_order(corpus, budget, tail):
    evidence = pack_corpus(corpus, budget=budget, tail=tail)
    passages = {packed.label: build_result(packed) for packed in evidence.passages}
    labels = re.findall(r"^\[(\d+)\] ", get_head_text(evidence), re.MULTILINE)
    assert len(labels) == len(list(passages)[tail:])
    last_offsets = {}
    for passage in map(passages.get, labels):
        origin = get_source_text(corpus, passage.source).index(passage.text)
        for quote in passage.quotes:
            assert origin + quote.passage_offset > last_offsets.get(passage.source, -1), (
                evidence.text
            )
            last_offsets[passage.source] = origin + quote.passage_offset


@given(corpora, budgets)
def test_pack_evidence_code_block_has_closed_fence_around_code_only(corpus, budget):
    for body in split_passage_bodies(pack_corpus(corpus, budget=budget)):
        open_fence = ""
        for line in body.splitlines():
            if line.startswith(("```", "~~~")):
                assert not open_fence or line == open_fence, body
                open_fence = "" if open_fence else line[:3]
            elif open_fence and SERIAL_NUMBER.search(line):
                assert "(" in line, body
            elif re.match(r"start_pump|\s+stop", line):
                pytest.fail(f"The code line {line!r} is outside a fence:\n{body}")
        assert not open_fence, body


@pytest.mark.parametrize(
    ("pattern", "replacement"),
    [
        ("runs at low speed", f"accepts {CREDENTIAL} at low speed"),
        ("Section", f"Login with {CREDENTIAL} in section"),
        ("Pack these", f"Enter {CREDENTIAL} and pack these"),
        ("| Price |", f"| Price for {CREDENTIAL} |"),
        ("start_pump(", f'start_pump(password="{SECRET}", '),
    ],
    ids=["sentence", "heading", "list lead-in", "table header", "code"],
)
@given(corpora, budgets)
def test_pack_evidence_credential_in_any_chunk_is_masked(pattern, replacement, corpus, budget):
    texts = [text.replace(pattern, replacement) for text in corpus.texts]
    evidence = pack_corpus(replace(corpus, texts=texts), budget=budget, mask=True)
    assert SECRET not in evidence.text
    assert MASK not in evidence.text or evidence.secrets, evidence.text
    for packed in evidence.passages:
        assert SECRET not in build_result(packed).shown


def test_pack_evidence_credential_in_heading_after_gap_is_reported():
    text = build_markdown([("paragraph", 12), ("heading", 1), ("paragraph", 1)], "\n")
    text = text.replace("Section", f"Login with {CREDENTIAL} in section")
    evidence = pack_corpus(Corpus([text], chunk_tokens=20, seed=1), mask=True)
    assert f"password={MASK}" in evidence.text
    assert evidence.secrets == {SECRET}

"""The metadata and character offsets of passages, quotes and citations."""

import json
import random
import shutil

import pytest

from gatekeeper import Document, Gatekeeper, Settings, gate
from gatekeeper.chunking.chunker import chunk_document
from gatekeeper.chunking.region import join_chunks
from gatekeeper.generation.citations import find_citations
from gatekeeper.readers.files import chunk_file
from gatekeeper.results import Query
from gatekeeper.scoring.scorer import Fact, ScoredChunk

from support.generated_documents import generate_markdown
from support.paths import FIXTURE_DIRECTORY
from support.pipeline import build_context_from_scores

QUESTION = "Which firmware fixes BGP flaps?"
EVIDENCE = "Firmware 7.2 fixes the BGP flaps that occurred under heavy update load."


def create_chunks(generator, text, directory):
    """Chunk `text` as a `Document` or a file. Return the text that offsets refer to, too."""
    newline, chunk_tokens = generator.choice(["\n", "\r\n"]), generator.choice([30, 200])
    suffix = generator.choice([None, None, ".md", ".txt", ".log"])
    if suffix is None:
        text = generator.choice(["", "\ufeff"]) + text.replace("\n", newline)
        return text, list(chunk_document(Document("a", text), chunk_tokens))
    path = directory / f"a{suffix}"
    encoding = generator.choice(["utf-8", "utf-8-sig", "utf-16"])
    path.write_text(text, encoding, newline=newline)
    return path.read_text(encoding), list(chunk_file(path, Settings(chunk_tokens=chunk_tokens), []))


@pytest.mark.parametrize("is_verbatim", [True, False])
def test_offsets_generated_documents_select_exact_text(is_verbatim, tmp_path):
    generator, known_count = random.Random(7), 0
    for _ in range(25):
        markdown = generate_markdown(generator, is_verbatim=is_verbatim)
        text, chunks = create_chunks(generator, markdown, tmp_path)
        scored = [
            ScoredChunk(chunk, 0.9, (Fact(generator.randrange(len(chunk.sentences)), 0.9),), "test")
            for chunk in generator.sample(chunks, min(len(chunks), 6))
        ]
        settings = Settings(budget=generator.choice([80, 600, 3000]))
        context = build_context_from_scores(Query("pump", "pump"), scored, settings)
        spans = [*chunks, join_chunks(chunks), *context.passages]
        for passage in context.passages:
            spans += passage.quotes + (passage.extract.quotes if passage.extract else [])
        for span in spans:
            if span.start is None:
                assert span.end is None and not is_verbatim
            else:
                assert text[span.start : span.end] == span.text
                known_count += 1
    assert known_count > 300


def test_gate_passages_with_one_id_keep_their_metadata_and_offsets():
    texts = [f"Lunch is at noon.\r\n\r\n{EVIDENCE}", "🙂 Firmware 8.1 also fixes BGP flaps."]
    passages = [
        Document("manual", text, metadata={"page": page, "url": ["https://docs.example/x"]})
        for page, text in enumerate(texts)
    ]
    context = gate(QUESTION, passages)
    citations = find_citations("It is fixed [1][2].", context)

    assert sorted(citation.metadata["page"] for citation in citations) == [0, 1]
    for citation in citations:
        assert texts[citation.metadata["page"]][citation.start : citation.end] == citation.quote
    assert "docs.example" not in json.dumps(context.messages)
    citations[0].metadata["url"].clear()
    context.passages[1].metadata["url"].clear()
    assert all(item.metadata["url"] for item in (context.passages[0], *passages))


def test_gate_short_passage_with_front_matter_omits_it_from_prompt():
    text = f"---\nowner: Zelda\n---\n# Fixes\n{EVIDENCE}\n# Other\nBGP flaps are rare."
    [passage] = gate(QUESTION, [text]).passages
    assert "Zelda" not in passage.text and text[passage.start : passage.end] == passage.text


def test_ask_appended_file_cites_offsets_and_metadata_also_from_cache(keeper, tmp_path):
    (path := tmp_path / "notes.log").write_bytes(b"\xef\xbb\xbfLunch is at noon.\r\n")
    keeper.add(path, metadata={"tags": ["bgp"]})
    with path.open("ab") as file:
        file.write(f"{EVIDENCE}\r\n".encode())

    for _ in range(3):
        answer = keeper.ask(QUESTION)
        citation = answer.to_dict()["citations"][0]
        assert path.read_text("utf-8-sig")[citation["start"] : citation["end"]] == citation["quote"]
        assert citation["metadata"] == {"tags": ["bgp"]}
        answer.context.passages[0].metadata["tags"].clear()
    assert list(answer.context.seconds) == ["cache"]


def test_context_record_has_file_metadata_and_offsets_in_its_text(keeper, tmp_path):
    records = [{"id": "1", "text": "Lunch is at noon."}, {"id": "2#a", "text": f"Hi. {EVIDENCE}"}]
    (path := tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, records)))
    keeper.add(path, metadata={"tenant": "a"})
    keeper.add(Document(f"{path}#2#a", "Other text.", metadata={"tenant": "b"}))

    [passage] = keeper.context(QUESTION, where={"tenant": "a"}).passages
    assert passage.metadata == {"tenant": "a"}
    assert records[1]["text"][passage.start : passage.end] == passage.text


def test_context_computed_value_has_metadata_but_no_offsets(keeper, tmp_path):
    (path := tmp_path / "orders.csv").write_text("order,depot\n1,Oslo\n2,Oslo\n3,Bergen\n")
    keeper.add(path, metadata={"team": "sales"})
    answer = keeper.ask("How many orders have the depot Oslo?")
    assert answer.context.computed.value == "2"
    [citation] = answer.citations
    assert (citation.metadata, citation.start, citation.end) == ({"team": "sales"}, None, None)


def test_read_document_format_1_document_has_no_offsets(tmp_path):
    shutil.copytree(FIXTURE_DIRECTORY / "index-format-1", tmp_path / "index")
    keeper = Gatekeeper(tmp_path / "index")
    results = [keeper.read_document(source) for source in keeper.documents()]
    assert any(result.text for result in results)
    assert {(result.start, result.end) for result in results} == {(None, None)}

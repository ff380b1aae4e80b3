"""The LlamaIndex retriever and node postprocessor."""

import asyncio
from copy import deepcopy

import pytest
from llama_index.core import Document, MockEmbedding, VectorStoreIndex
from llama_index.core.llms import ChatMessage, MockLLM
from llama_index.core.node_parser import SentenceSplitter
from llama_index.core.query_engine import RetrieverQueryEngine
from llama_index.core.schema import ImageNode, MediaResource, Node, NodeWithScore, TextNode
from llama_index.core.vector_stores import MetadataFilter, MetadataFilters

import gatekeeper
from gatekeeper import Settings
from gatekeeper.errors import InputError
from gatekeeper.integrations.llamaindex import GatekeeperPostprocessor, GatekeeperRetriever
from gatekeeper.text.tokens import count_tokens

from support.adapters import (
    EVIDENCE,
    FOLLOW_UP,
    HISTORY,
    IRRELEVANT_TEXT,
    METADATA_BY_ID,
    QUESTION,
    WEIGHT_TEXTS,
)
from support.embedders import HashingEmbedder
from support.paths import EXAMPLE_DIRECTORY
from support.rerankers import RecordingReranker

RELEASE_NOTES = (EXAMPLE_DIRECTORY / "release-notes.md").read_text()


def run_postprocessor(nodes, question=QUESTION, **options):
    scored_nodes = [NodeWithScore(node=node, score=0.1) for node in nodes]
    originals = deepcopy(scored_nodes)
    result = GatekeeperPostprocessor(**options).postprocess_nodes(scored_nodes, query_str=question)
    assert scored_nodes == originals
    return result


def test_postprocessor_in_query_engine_sends_only_evidence():
    index = VectorStoreIndex.from_documents(
        [Document(text=RELEASE_NOTES, id_="notes", metadata={"team": "network"})],
        embed_model=MockEmbedding(embed_dim=4),
        transformations=[SentenceSplitter(chunk_size=100, chunk_overlap=0)],
    )
    engine = index.as_query_engine(
        llm=MockLLM(),  # It responds with its prompt.
        similarity_top_k=20,
        node_postprocessors=[GatekeeperPostprocessor(budget=80)],
    )
    response = engine.query(QUESTION)
    assert EVIDENCE in str(response)
    assert "team: network" in str(response)
    assert "gatekeeper" not in str(response)
    assert "K-400" not in str(response)
    assert count_tokens("\n\n".join(node.text for node in response.source_nodes)) <= 80
    best_node = response.source_nodes[0]
    assert best_node.node.ref_doc_id == "notes"
    assert best_node.score == best_node.metadata["gatekeeper_score"] >= 0.6
    assert best_node.metadata["gatekeeper_facts"][0] == EVIDENCE
    assert "gatekeeper_score" not in index.docstore.get_node(best_node.node_id).metadata
    assert str(asyncio.run(engine.aquery(QUESTION))) == str(response)


def test_postprocessor_keeps_offsets_only_for_contiguous_span():
    source = f"Preface. {IRRELEVANT_TEXT} {EVIDENCE} {IRRELEVANT_TEXT}"
    node = TextNode(text=source[9:], start_char_idx=9, end_char_idx=len(source), embedding=[1.0])
    [result] = run_postprocessor([node], settings=Settings.load(tail=False, facts=1))
    assert source[result.node.start_char_idx : result.node.end_char_idx] == result.text == EVIDENCE
    assert result.node.embedding is None

    table = RELEASE_NOTES[RELEASE_NOTES.index("| Model") :]
    node = TextNode(text=table, start_char_idx=0, end_char_idx=len(table))
    question = "What is the power draw of the K-400?"
    [result] = run_postprocessor([node], question, settings=Settings.load(tail=False, facts=1))
    assert (
        result.text
        == "| Model | Ports | Memory | Power draw |\n[…]\n| K-400 | 48 | 16 GB | 210 W |"
    )
    assert (result.node.start_char_idx, result.node.end_char_idx) == (None, None)


def test_postprocessor_keeps_heading_with_quote():
    node = TextNode(text="# Kestrel K-400\n\nThe case is grey. It weighs 9 kg. The fan is quiet.")
    question = "How much does the K-400 weigh?"
    [result] = run_postprocessor([node], question, settings=Settings.load(tail=False, facts=1))
    assert result.text.startswith("Kestrel K-400\n")
    assert result.text.endswith("It weighs 9 kg.")


def test_postprocessor_keeps_media_nodes_and_filters_their_text():
    nodes = [
        ImageNode(id_="photo", image="aGk=", text=IRRELEVANT_TEXT),
        Node(id_="sound", audio_resource=MediaResource(data=b"sound")),
        TextNode(id_="empty"),
        Document(id_="notes", text=EVIDENCE),
    ]
    notes, photo, sound = run_postprocessor(nodes)
    assert (notes.node_id, notes.get_content()) == ("notes", EVIDENCE)
    assert (photo.node.image, photo.text, photo.score) == ("aGk=", "", 0.1)
    assert sound.node == nodes[1]


def test_postprocessor_accepts_no_nodes_and_rejects_missing_question():
    assert run_postprocessor([]) == []
    with pytest.raises(InputError, match="needs the question"):
        run_postprocessor([TextNode(text=EVIDENCE)], None)


def test_postprocessor_serialises_without_settings():
    serialised = GatekeeperPostprocessor(budget=99, settings=Settings.load()).to_dict()
    assert "settings" not in serialised
    assert GatekeeperPostprocessor.from_dict(serialised).budget == 99


def build_filters(*comparisons, condition="and"):
    filters = [
        MetadataFilter(key=key, operator=operator, value=value)
        for key, operator, value in comparisons
    ]
    return MetadataFilters(filters=filters, condition=condition)


def test_retriever_in_query_engine_sends_evidence_without_metadata(tenant_keeper):
    retriever = GatekeeperRetriever(tenant_keeper, filters=build_filters(("tenant", "==", "b")))
    engine = RetrieverQueryEngine.from_args(retriever, llm=MockLLM())
    response = engine.query(QUESTION)
    [node] = response.source_nodes
    assert node.node.ref_doc_id == "b-2026"
    assert METADATA_BY_ID["b-2026"].items() < node.metadata.items()
    assert node.text in str(response)
    assert "tenant" not in str(response)
    assert str(asyncio.run(engine.aquery(QUESTION))) == str(response)


@pytest.mark.parametrize(
    ("filters", "expected_ids"),
    [
        (build_filters(("year", ">", 2024), ("year", "<=", 2025)), {"a-2025"}),
        (build_filters(("tags", "contains", "edge")), {"a-2024"}),
        (build_filters(("tenant", "nin", ["a"])), {"b-2026", "untagged"}),
        (
            build_filters(("year", "==", 2024), ("year", "in", [2026]), condition="or"),
            {"a-2024", "b-2026"},
        ),
    ],
)
def test_retriever_applies_metadata_filters(tenant_keeper, filters, expected_ids):
    nodes = GatekeeperRetriever(tenant_keeper, filters=filters).retrieve(QUESTION)
    assert {node.node.ref_doc_id for node in nodes} == expected_ids


@pytest.mark.parametrize(
    ("filters", "message"),
    [
        ({"tenant": "a"}, "Pass LlamaIndex's MetadataFilters"),
        (build_filters(("tenant", "text_match", "a")), "unsupported operator 'text_match'"),
        (build_filters(("tags", "contains", "bgp"), ("tags", "contains", "edge")), "match both"),
    ],
)
def test_retriever_rejects_unsupported_filter(filters, message):
    with pytest.raises(InputError, match=message):
        GatekeeperRetriever(filters=filters)


def test_adapters_resolve_follow_up_with_history(keeper):
    history = [ChatMessage(**message) for message in HISTORY]
    nodes = [TextNode(id_=name, text=text) for name, text in WEIGHT_TEXTS.items()]
    assert run_postprocessor(nodes, FOLLOW_UP, history=history)[0].node_id == "heron"
    keeper.add(gatekeeper.Document(name, text) for name, text in WEIGHT_TEXTS.items())
    best_node = GatekeeperRetriever(keeper, history=history).retrieve(FOLLOW_UP)[0]
    assert best_node.node.ref_doc_id == "heron"


def test_adapters_use_given_embedder_and_reranker(tmp_path):
    embedder, reranker = HashingEmbedder(), RecordingReranker()
    gatekeeper.Gatekeeper(tmp_path, embedder=embedder).add(gatekeeper.Document("notes", EVIDENCE))
    assert GatekeeperRetriever(tmp_path, embedder=embedder, reranker=reranker).retrieve(QUESTION)
    assert QUESTION in embedder.queries
    assert QUESTION in dict(reranker.calls)
    reranker.calls.clear()
    run_postprocessor([TextNode(text=EVIDENCE)], reranker=reranker)
    assert QUESTION in dict(reranker.calls)

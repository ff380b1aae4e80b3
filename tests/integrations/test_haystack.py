"""The Haystack retriever and ranker."""

import asyncio
import json
from copy import deepcopy

import pytest
from haystack import Document, Pipeline
from haystack.components.builders import PromptBuilder
from haystack.components.joiners import DocumentJoiner
from haystack.components.retrievers.in_memory import InMemoryBM25Retriever
from haystack.core.errors import SerializationError
from haystack.dataclasses import ByteStream, ChatMessage
from haystack.document_stores.in_memory import InMemoryDocumentStore
from haystack.telemetry import _telemetry
from haystack.utils.filters import document_matches_filter

import gatekeeper
from gatekeeper import Gatekeeper, Settings
from gatekeeper.errors import InputError, StoreError
from gatekeeper.integrations.haystack import GatekeeperRanker, GatekeeperRetriever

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
from support.rerankers import RecordingReranker

ALLOWED_MODULES = ["gatekeeper.integrations.haystack"]


def build_comparison(key, operator, value):
    return {"field": f"meta.{key}", "operator": operator, "value": value}


def build_logical_filter(operator, *conditions):
    return {"operator": operator, "conditions": list(conditions)}


def get_sources(output):
    return {document.meta["source"] for document in output["documents"]}


def build_pipeline(**components):
    pipeline = Pipeline()
    for name, instance in components.items():
        pipeline.add_component(name, instance)
    return pipeline


TENANT_FILTER = build_comparison("tenant", "==", "a")


def test_haystack_telemetry_is_disabled():
    assert _telemetry.telemetry is None


def test_ranker_in_pipeline_supplies_only_evidence():
    store = InMemoryDocumentStore()
    text = f"{IRRELEVANT_TEXT}\n\n{EVIDENCE}"
    store.write_documents(
        [Document("notes", text, meta={"page": 3}), Document("menu", "Which soup is hot?")]
    )
    template = "{% for document in documents %}{{ document.content }}{% endfor %}"
    pipeline = build_pipeline(
        retriever=InMemoryBM25Retriever(store),
        ranker=GatekeeperRanker(settings=Settings.load(tail=False, facts=1)),
        builder=PromptBuilder(template, required_variables="*"),
    )
    pipeline.connect("retriever", "ranker")
    pipeline.connect("ranker", "builder")
    output = pipeline.run({"query": QUESTION}, include_outputs_from={"ranker"})
    [document] = output["ranker"]["documents"]
    assert output["builder"]["prompt"] == EVIDENCE
    assert (document.id, document.meta["page"]) == ("notes", 3)
    assert document.score == document.meta["gatekeeper_score"] >= 0.6
    assert text[document.meta["gatekeeper_start"] : document.meta["gatekeeper_end"]] == EVIDENCE
    assert asyncio.run(pipeline.run_async({"query": QUESTION}))["builder"] == output["builder"]


def test_ranker_keeps_blobs_and_drops_outdated_embeddings_without_mutating_input():
    documents = [
        Document("photo", "The lobby in winter.", blob=ByteStream(b"image"), score=0.1),
        Document("empty"),
        Document("notes", f"{IRRELEVANT_TEXT} {EVIDENCE}", embedding=[1.0]),
    ]
    originals = deepcopy(documents)
    ranker = GatekeeperRanker(settings=Settings.load(tail=False, facts=1))
    notes, photo = ranker.run(QUESTION, documents)["documents"]
    assert (notes.content, notes.embedding) == (EVIDENCE, None)
    assert (photo.content, photo.blob, photo.score) == (None, documents[0].blob, 0.1)
    assert documents == originals
    assert ranker.run(QUESTION, documents, top_k=1) == {"documents": [notes]}
    assert ranker.run(QUESTION, []) == {"documents": []}
    with pytest.raises(InputError, match="top_k is -1"):
        ranker.run(QUESTION, [], top_k=-1)


def test_components_resolve_follow_up_with_history(keeper):
    history = [ChatMessage.from_openai_dict_format(message) for message in HISTORY]
    documents = [Document(name, text) for name, text in WEIGHT_TEXTS.items()]
    ranked = GatekeeperRanker().run(FOLLOW_UP, documents, history=history)
    assert ranked["documents"][0].id == "heron"
    keeper.add(gatekeeper.Document(name, text) for name, text in WEIGHT_TEXTS.items())
    retrieved = GatekeeperRetriever(keeper).run(FOLLOW_UP, history=history)
    assert retrieved["documents"][0].meta["source"] == "heron"


def test_components_use_given_embedder_and_reranker(tmp_path):
    embedder, reranker = HashingEmbedder(), RecordingReranker()
    Gatekeeper(tmp_path, embedder=embedder).add(gatekeeper.Document("notes", EVIDENCE))
    retriever = GatekeeperRetriever(tmp_path, embedder=embedder, reranker=reranker)
    assert get_sources(retriever.run(QUESTION)) == {"notes"}
    assert QUESTION in embedder.queries
    assert QUESTION in dict(reranker.calls)
    reranker.calls.clear()
    assert GatekeeperRanker(reranker=reranker).run(QUESTION, [Document(content=EVIDENCE)])
    assert QUESTION in dict(reranker.calls)


def test_retriever_in_pipeline_returns_passages_with_distinct_stable_ids(example_index):
    question = "Which switches and firmware releases are there?"
    pipeline = build_pipeline(
        first=GatekeeperRetriever(example_index),
        second=GatekeeperRetriever(example_index),
        joiner=DocumentJoiner(),
    )
    pipeline.connect("first", "joiner")
    pipeline.connect("second", "joiner")
    output = asyncio.run(pipeline.run_async({"query": question}))
    passages = Gatekeeper(example_index).context(question).passages
    assert len(output["joiner"]["documents"]) == len(passages) > 0
    assert {item.content for item in output["joiner"]["documents"]} == {
        passage.shown for passage in passages
    }


@pytest.mark.parametrize(
    "filters",
    [
        TENANT_FILTER,
        {"field": "year", "operator": "<=", "value": 2025},
        build_comparison("tenant", "!=", "a"),
        build_comparison("year", "in", [2024, 2026]),
        build_comparison("year", "in", []),
        build_comparison("year", "not in", [2024, 2026]),
        build_logical_filter("NOT", build_comparison("year", "==", 2024)),
        build_logical_filter(
            "OR", build_comparison("year", "==", 2024), build_comparison("year", "in", [2026])
        ),
        build_logical_filter(
            "AND",
            build_comparison("year", ">=", 2020),
            build_logical_filter("AND", build_comparison("year", ">=", 2025), TENANT_FILTER),
            build_comparison("year", "<", 2030),
        ),
        build_logical_filter(
            "AND",
            build_comparison("year", "in", [2024, 2025]),
            build_comparison("year", "in", [2025, 2026]),
            build_comparison("year", ">", 2000),
        ),
    ],
    ids=json.dumps,
)
def test_retriever_filters_match_same_documents_as_haystack(tenant_keeper, filters):
    expected_sources = {
        source
        for source, metadata in METADATA_BY_ID.items()
        if document_matches_filter(filters, Document(meta=metadata))
    }
    output = GatekeeperRetriever(tenant_keeper).run(QUESTION, filters)
    assert get_sources(output) == expected_sources


def test_retriever_run_filters_cannot_remove_constructor_filters(tenant_keeper):
    retriever = GatekeeperRetriever(tenant_keeper, filters=TENANT_FILTER)
    [document] = retriever.run(QUESTION, build_comparison("year", ">", 2024))["documents"]
    assert METADATA_BY_ID["a-2025"].items() < document.meta.items()
    assert get_sources(retriever.run(QUESTION, build_comparison("tenant", "!=", "a"))) == set()
    with pytest.raises(InputError, match=r"both \['a'\] and \['b'\]"):
        retriever.run(QUESTION, build_comparison("tenant", "==", "b"))


@pytest.mark.parametrize(
    ("filters", "message"),
    [
        ({"tenant": "a"}, "{'tenant': 'a'} is not a Haystack filter"),
        ("tenant", "'tenant' is not a Haystack filter"),
        (build_comparison("tenant", "like", "a"), "unsupported operator 'like'"),
        (build_comparison("tenant", "==", None), "missing key"),
        (build_comparison("year", ">", [2024]), "2024"),
        ({"field": "content", "operator": "==", "value": "a"}, "field is 'content'"),
        (build_logical_filter("XOR", TENANT_FILTER), "'XOR'"),
        (build_logical_filter("OR"), "OR of"),
        (build_logical_filter("OR", TENANT_FILTER, build_comparison("year", "==", 1)), "OR of"),
        (build_logical_filter("NOT", build_comparison("year", ">", 1)), "NOT of"),
        (
            build_logical_filter("AND", *(build_comparison("year", ">", x) for x in (1, "a"))),
            "bounds 1 and 'a'",
        ),
    ],
)
def test_retriever_rejects_unsupported_filter(filters, message):
    with pytest.raises(InputError, match=message):
        GatekeeperRetriever(filters=filters)


def test_retriever_warm_up_rejects_missing_index_and_unused_arguments(tmp_path, keeper):
    with pytest.raises(StoreError, match="does not exist"):
        GatekeeperRetriever(tmp_path / "typo").warm_up()
    assert not (tmp_path / "typo").exists()
    with pytest.raises(InputError, match="Pass settings to its constructor"):
        GatekeeperRetriever(keeper, settings=Settings()).warm_up()


def test_pipeline_round_trip_keeps_options_and_omits_keys(tenant_keeper):
    options = {"keep": 3, "stop": ["END"], "base_url": "http://127.0.0.1:9/v1"}
    settings = Settings.load(api_key="answer-secret", embedder_api_key="embedder-secret", **options)
    pipeline = build_pipeline(
        retriever=GatekeeperRetriever(
            tenant_keeper.location, filters=TENANT_FILTER, budget=300, settings=settings
        ),
        ranker=GatekeeperRanker(budget=99),
    )
    pipeline.connect("retriever", "ranker")
    serialized = pipeline.dumps()
    assert "-secret" not in serialized
    restored = Pipeline.loads(serialized, allowed_modules=ALLOWED_MODULES)
    assert restored.get_component("retriever").settings == Settings.load(**options)
    assert restored.dumps() == serialized
    assert get_sources(restored.run({"query": QUESTION})["ranker"]) == {"a-2024", "a-2025"}


def test_ranker_round_trip_keeps_default_value_that_overrides_preset():
    settings = Settings.load(preset="reference", links=Settings().links)
    data = GatekeeperRanker(settings=settings).to_dict()
    assert GatekeeperRanker.from_dict(data).settings == settings


def test_retriever_serializes_url_with_password_only_from_environment(monkeypatch, keeper):
    url = "postgresql://app:hunter2@127.0.0.1:9/documents"
    with pytest.raises(SerializationError, match="GATEKEEPER_INDEX") as error:
        GatekeeperRetriever(url).to_dict()
    assert "hunter2" not in str(error.value)
    with pytest.raises(SerializationError, match="Pass its location"):
        GatekeeperRetriever(keeper).to_dict()
    monkeypatch.setenv("GATEKEEPER_INDEX", url)
    data = GatekeeperRetriever(url, settings=Settings.load()).to_dict()
    assert "hunter2" not in json.dumps(data)
    assert GatekeeperRetriever.from_dict(data).settings.index == url

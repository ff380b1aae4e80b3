"""The LangChain retriever and document compressor."""

import asyncio
from copy import deepcopy

import pytest
from langchain_core.documents import Document
from langchain_core.language_models import ParrotFakeChatModel
from langchain_core.messages import convert_to_messages
from langchain_core.output_parsers import StrOutputParser
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.runnables import ConfigurableField, RunnablePassthrough

import gatekeeper
from gatekeeper import Settings, gate
from gatekeeper.errors import StoreError
from gatekeeper.integrations.langchain import GatekeeperCompressor, GatekeeperRetriever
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
from support.rerankers import RecordingReranker

TABLE_HEADER = "| Device name | Site and rack position | Responsible team | Current state |"
TABLE = f"{TABLE_HEADER}\n|---|---|---|---|\n" + "\n".join(
    f"| sw-{n} | hall {n % 5} rack {n} | network | {'failed' if n % 9 == 0 else 'healthy'} |"
    for n in range(90)
)


def join_documents(documents):
    return "\n\n".join(document.page_content for document in documents)


def test_retriever_in_chain_supplies_evidence_within_budget(example_index):
    retriever = GatekeeperRetriever(index=example_index, budget=120)
    chain = (
        {"context": retriever | join_documents, "question": RunnablePassthrough()}
        | ChatPromptTemplate.from_template("{context}\n\n{question}")
        | ParrotFakeChatModel()
        | StrOutputParser()
    )
    prompt = chain.invoke(QUESTION)
    assert EVIDENCE in prompt
    assert count_tokens(prompt.removesuffix(f"\n\n{QUESTION}")) <= 120
    assert asyncio.run(chain.ainvoke(QUESTION)) == prompt


def test_retriever_returns_best_passage_in_full_with_location(example_keeper):
    best_passage = example_keeper.context(QUESTION).passages[0]
    first_document = GatekeeperRetriever(index=example_keeper).invoke(QUESTION, verbose=False)[0]
    assert first_document.page_content == best_passage.text
    assert first_document.id == first_document.metadata["source"] == best_passage.source
    assert first_document.metadata["gatekeeper_location"] == best_passage.location
    assert first_document.metadata["gatekeeper_facts"] == best_passage.facts


def test_retriever_applies_filters_and_rejects_unknown_ones(keeper):
    keeper.add(gatekeeper.Document(name, EVIDENCE, metadata={"tenant": name}) for name in "ab")
    retriever = GatekeeperRetriever(index=keeper, where={"tenant": "a"})
    assert [document.id for document in retriever.invoke(QUESTION)] == ["a"]
    assert retriever.invoke(QUESTION, source="b") == []
    other_tenant = {"where": {"tenant": "b"}}
    assert [
        document.id for document in asyncio.run(retriever.ainvoke(QUESTION, **other_tenant))
    ] == ["b"]
    configurable = retriever.configurable_fields(where=ConfigurableField("where"))
    assert [
        document.id for document in configurable.invoke(QUESTION, {"configurable": other_tenant})
    ] == ["b"]
    with pytest.raises(ValueError, match="filter"):
        GatekeeperRetriever(index=keeper, filter={"tenant": "a"})
    with pytest.raises(TypeError, match="filter"):
        retriever.invoke(QUESTION, filter={"tenant": "a"})


def test_retriever_does_not_create_missing_index(tmp_path):
    with pytest.raises(StoreError, match="does not exist"):
        GatekeeperRetriever(index=str(tmp_path / "typo")).invoke(QUESTION)
    assert not (tmp_path / "typo").exists()


@pytest.mark.parametrize("shared_id", ["same", None])
def test_compressor_keeps_ids_and_metadata_without_mutating_input(shared_id):
    documents = [
        Document(text, id=shared_id, metadata={"page": page, "title": None, "tags": ["x"]})
        for page, text in enumerate([IRRELEVANT_TEXT, "", " \n", EVIDENCE])
    ]
    originals = deepcopy(documents)
    [result] = asyncio.run(GatekeeperCompressor().acompress_documents(documents, QUESTION))
    assert (result.id, result.page_content) == (shared_id, EVIDENCE)
    assert originals[3].metadata.items() < result.metadata.items()
    assert documents == originals


@pytest.mark.parametrize("texts", [[], [""], [IRRELEVANT_TEXT]])
def test_compressor_returns_nothing_without_evidence(texts):
    assert GatekeeperCompressor().compress_documents(list(map(Document, texts)), QUESTION) == []


@pytest.mark.parametrize("company", ["Acme", "Borealis"])
def test_compressor_distinguishes_similar_documents_by_title(company):
    documents = [
        Document(f"The notice period is {days} days.", id=name, metadata={"title": f"{name} lease"})
        for name, days in [("Acme", 30), ("Borealis", 60)]
    ]
    question = f"What is the notice period in the {company} lease?"
    assert GatekeeperCompressor().compress_documents(documents, question)[0].id == company


def test_compressor_fits_long_table_with_headers_in_budget_and_warns(caplog):
    question, budget = "List all devices that have failed.", 380
    compressor = GatekeeperCompressor(budget=budget)
    [result] = compressor.compress_documents([Document(TABLE, id="devices")], question)
    passages = result.page_content.split("\n\n")
    assert all(passage.startswith(TABLE_HEADER) for passage in passages)
    assert set(result.page_content.splitlines()) <= {*TABLE.splitlines(), "", "[…]"}
    assert count_tokens(result.page_content) <= budget
    [warning] = result.metadata["gatekeeper_warnings"]
    assert "partial" in warning
    assert caplog.messages == [warning]


@pytest.mark.parametrize(
    ("options", "is_masked"),
    [
        ({}, True),
        ({"mask": False}, False),
        ({"base_url": "http://127.0.0.1:9/v1", "model": "local"}, False),
    ],
)
def test_compressor_masks_credentials_when_context_does(options, is_masked):
    secret, settings = "Xk29fjq81LmzP", Settings.load(**options)
    text = f"The billing database is at postgres://app:{secret}@db.example/billing."
    question = "Where is the billing database?"
    [result] = GatekeeperCompressor(settings=settings).compress_documents(
        [Document(text)], question
    )
    assert result.page_content in gate(question, [text], settings=settings).text
    assert (secret not in repr(result)) == is_masked


def test_retriever_applies_operators_and_returns_metadata(tenant_keeper):
    retriever = GatekeeperRetriever(index=tenant_keeper, where={"tenant": "a"})
    [document] = retriever.invoke(QUESTION, where={"year": {"lt": 2025}, "tags": "bgp"})
    assert METADATA_BY_ID["a-2024"].items() < document.metadata.items()


def test_retriever_offsets_select_evidence_in_document(keeper):
    text = f"{IRRELEVANT_TEXT}\n\n{EVIDENCE}\n\n{IRRELEVANT_TEXT}"
    keeper.add(gatekeeper.Document("notes", text))
    settings = Settings.load(tail=False, facts=1)
    [document] = GatekeeperRetriever(index=keeper.location, settings=settings).invoke(QUESTION)
    start, end = document.metadata["gatekeeper_start"], document.metadata["gatekeeper_end"]
    assert text[start:end] == document.page_content == EVIDENCE


@pytest.mark.parametrize("history", [HISTORY, convert_to_messages(HISTORY)])
def test_adapters_resolve_follow_up_with_history(keeper, history):
    documents = [Document(text, id=name) for name, text in WEIGHT_TEXTS.items()]
    compression = GatekeeperCompressor().acompress_documents(documents, FOLLOW_UP, history=history)
    assert asyncio.run(compression)[0].id == "heron"
    keeper.add(gatekeeper.Document(name, text) for name, text in WEIGHT_TEXTS.items())
    assert GatekeeperRetriever(index=keeper).invoke(FOLLOW_UP, history=history)[0].id == "heron"


def test_adapters_use_given_embedder_and_reranker(tmp_path):
    embedder, reranker = HashingEmbedder(), RecordingReranker()
    gatekeeper.Gatekeeper(tmp_path, embedder=embedder).add(gatekeeper.Document("notes", EVIDENCE))
    retriever = GatekeeperRetriever(index=tmp_path, embedder=embedder, reranker=reranker)
    configurable = retriever.configurable_fields(budget=ConfigurableField("budget"))
    assert configurable.invoke(QUESTION, {"configurable": {"budget": 99}})[0].id == "notes"
    assert QUESTION in embedder.queries
    assert QUESTION in dict(reranker.calls)
    reranker.calls.clear()
    GatekeeperCompressor(reranker=reranker).compress_documents([Document(EVIDENCE)], QUESTION)
    assert QUESTION in dict(reranker.calls)

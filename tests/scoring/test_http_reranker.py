"""`reranker_url` scores chunks on a server, in Cohere's format or in TEI's."""

import orjson
import pytest

from gatekeeper import Settings, gate
from gatekeeper.errors import ModelError
from gatekeeper.scoring.http_reranker import HttpReranker

from support.rerankers import FACT, PASSAGES, QUESTION, compute_logit
from support.servers import ScriptedResponse, build_error_response


def build_cohere_response(request):
    """Score each document by its length, and list the results best first."""
    results = [
        {"index": index, "relevance_score": len(text)}
        for index, text in enumerate(request.body["documents"])
    ]
    results.sort(key=lambda result: -result["relevance_score"])
    return ScriptedResponse([orjson.dumps({"results": results})])


def create_reranker(server, **settings):
    return HttpReranker(Settings(reranker_url=server.url, **settings))


def test_gate_real_rerank_server_yields_fact(example_server):
    settings = Settings(reranker_url=f"{example_server.url}/v1/rerank")
    context = gate(QUESTION, PASSAGES, settings=settings)
    assert context.passages[0].source == "passage 2"
    assert FACT in context.passages[0].facts
    assert context.candidates[0].judge.startswith("reranker at 127.0.0.1")


def test_score_texts_sends_cohere_batches_and_restores_order(scripted_server):
    scripted_server.script = build_cohere_response
    reranker = create_reranker(scripted_server, reranker_model="rerank-1", reranker_api_key="key-1")
    assert reranker.score_texts("q", ["a" * size for size in range(1, 151)]) == [*range(1, 151)]
    request = min(scripted_server.received, key=lambda item: item.body["top_n"])
    assert (request.path, request.headers["authorization"]) == ("/v1/rerank", "Bearer key-1")
    documents = ["a" * size for size in range(101, 151)]
    assert request.body == {"model": "rerank-1", "query": "q", "documents": documents, "top_n": 50}


def test_score_texts_tei_rejection_switches_format_once(scripted_server):
    def respond(request):
        if "texts" not in request.body:
            return ScriptedResponse([b"Cannot deserialize the body: missing field `texts`"], 422)
        texts = request.body["texts"]
        results = [{"index": index, "score": len(text)} for index, text in enumerate(texts)]
        return ScriptedResponse([orjson.dumps(results[::-1])])

    scripted_server.script = respond
    reranker = create_reranker(scripted_server)
    assert reranker.score_texts("q", ["a", "bb"]) == [1, 2]
    assert reranker.score_texts("q", ["a", "bb"] * 20) == [1, 2] * 20
    sizes = [len(request.body.get("texts", ())) for request in scripted_server.received]
    assert sorted(sizes) == [0, 2, 8, 32]


def test_score_texts_transient_error_is_retried(scripted_server):
    responders = [build_cohere_response, lambda _: build_error_response(503, "loading")]
    scripted_server.script = lambda request: responders.pop()(request)
    assert create_reranker(scripted_server).score_texts("q", ["abc"]) == [3]


def test_score_texts_timeout_names_setting(scripted_server):
    scripted_server.script = scripted_server.hang
    with pytest.raises(ModelError, match="--reranker-timeout"):
        create_reranker(scripted_server, reranker_timeout=0.2).score_texts("q", ["a"])


@pytest.mark.parametrize(
    ("results", "message"),
    [
        ([(0, 1)], "1 results for 2 texts"),
        ([(0, 1), (2, 1)], "the index 2, but an index must be from 0 to 1"),
        ([(0, 1), (-1, 1)], "the index -1"),
        ([(0, 1), ("1", 1)], "the index '1'"),
        ([(1, 1), (1, 1)], "the index 1 twice"),
        ([(0, 1), (1, None)], "the score None for the index 1"),
    ],
)
def test_score_texts_invalid_results_raise_error_naming_value(scripted_server, results, message):
    reply = {"results": [{"index": index, "relevance_score": score} for index, score in results]}
    scripted_server.script = lambda _: ScriptedResponse([orjson.dumps(reply)])
    with pytest.raises(ModelError, match=message):
        create_reranker(scripted_server).score_texts("q", ["a", "b"])


@pytest.mark.parametrize("is_loopback", [True, False])
def test_gate_masks_credentials_for_remote_server(scripted_server, monkeypatch, is_loopback):
    def respond(request):
        query, texts = request.body["query"], request.body["documents"]
        results = [
            {"index": index, "relevance_score": compute_logit(query, text)}
            for index, text in enumerate(texts)
        ]
        return ScriptedResponse([orjson.dumps({"results": results})])

    scripted_server.script = respond
    monkeypatch.setattr("gatekeeper.llm.endpoint.is_loopback", lambda _: is_loopback)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    passages = ["The portal opens at nine. The password is Zx81-q7Lm2."]
    gate(
        "When does the portal open?", passages, settings=Settings(reranker_url=scripted_server.url)
    )
    assert any(b"Zx81-q7Lm2" in item.raw for item in scripted_server.received) is is_loopback

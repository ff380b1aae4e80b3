"""The embeddings client, against a real Ollama and, for faults, a scripted server."""

import json
import re
import threading
import time

import numpy as np
import pytest

from gatekeeper import Document, Gatekeeper, Settings
from gatekeeper.errors import ModelError
from gatekeeper.inference.encoders import Embedder
from gatekeeper.llm import endpoint, retry
from gatekeeper.llm.endpoint import EMBEDDER_ROLE, resolve_endpoint
from gatekeeper.llm.external_embedder import create_external_embedder

from support.embedders import HashingEmbedder
from support.servers import ScriptedResponse, build_error_response

TEXTS = ["The guest wifi network is called Heron.", "Lunch is served at noon in the canteen."]


def create_embedder(url, **overrides):
    return create_external_embedder(Settings(embedder_url=url, **overrides))


def build_embeddings_response(request):
    """Return word counts, listed in reverse, which the client must sort by `index`."""
    vectors = HashingEmbedder().embed_texts(request.body["input"])
    items = [{"index": index, "embedding": vector} for index, vector in enumerate(vectors)]
    return ScriptedResponse([json.dumps({"data": items[::-1]}).encode()])


def get_inputs(server):
    return [request.body["input"] for request in server.received if request.raw]


@pytest.fixture(autouse=True)
def shorten_retry_delay(monkeypatch):
    monkeypatch.setattr(retry, "_MAX_RETRY_DELAY_SECONDS", 0.01)


def test_ollama_vectors_match_local_model(ollama_embedder_url):
    embedder = create_embedder(ollama_embedder_url, embedder_batch_size=1)
    vectors = embedder.embed_texts([*TEXTS, "", "A long text. " * 400])
    expected = Embedder(Settings.embedder, Settings()).embed_texts(TEXTS)
    assert embedder.name == "all-minilm"
    assert vectors.shape == (4, 384)
    assert (vectors[:2] * expected).sum(axis=1).min() > 0.97


def test_cli_with_ollama_reopens_index_only_with_same_flags(ollama_embedder_url, run_cli, tmp_path):
    (tmp_path / "office.txt").write_text("\n\n".join(TEXTS))
    flags, question = ("--embedder-url", ollama_embedder_url), "What is the wifi called?"
    assert run_cli("index", "office.txt", *flags).returncode == 0
    assert "Heron" in run_cli("ask", question, *flags, "--embedder-model", "all-minilm").stdout
    assert "Embedder: all-minilm" in run_cli("status").stdout
    result = run_cli("ask", question)
    assert result.returncode
    assert "'all-minilm'" in result.stderr
    assert "--embedder-url" in result.stderr


def test_eval_with_ollama_runs_methods_and_reports_model(ollama_embedder_url, run_cli, tmp_path):
    (tmp_path / "set").mkdir()
    (tmp_path / "set" / "office.txt").write_text("\n\n".join(TEXTS))
    (tmp_path / "q.csv").write_text("question,answer\nWhat is the wifi called?,Heron\n")
    options = "--questions-file q.csv --methods raptor,gatekeeper --no-reader --out o --work w"
    result = run_cli("eval", "qa", "set", *options.split(), "--embedder-url", ollama_embedder_url)
    assert result.returncode == 0, result.stderr
    records = json.loads((tmp_path / "o" / "records.json").read_text())["records"]
    assert {record["recalled"] for record in records} == {True}
    assert re.search("Embedders.*all-minilm", (tmp_path / "o" / "summary.md").read_text())


def test_ollama_with_unknown_model_names_flag(ollama_embedder_url):
    with pytest.raises(ModelError, match=r"404.*absent.*--embedder-model"):
        create_embedder(ollama_embedder_url, embedder_model="absent").embed_texts(TEXTS)


def test_slow_server_gets_bounded_batches_and_order_is_kept(scripted_server):
    slots = threading.Semaphore(3)

    def reply_slowly(request):
        if not slots.acquire(blocking=False):
            return build_error_response(400, "More than 3 requests are open")
        time.sleep(0.02)
        slots.release()
        return build_embeddings_response(request)

    scripted_server.script = reply_slowly
    texts = [f"text{number}" for number in range(41)]
    embedder = create_embedder(scripted_server.url, embedder_batch_size=4, embedder_concurrency=3)
    expected = np.array(HashingEmbedder().embed_texts(texts)) / 1000
    assert np.array_equal(embedder.embed_texts(texts), expected)
    assert sorted(map(len, get_inputs(scripted_server))) == [1] + [4] * 10


@pytest.mark.parametrize(
    ("failure", "failure_count"),
    [
        (build_error_response(503, "Loading"), 2),
        (build_error_response(429, "Slow down"), 5),
        (ScriptedResponse([b"{"], headers=(("Content-Length", "99"),)), 1),
    ],
)
def test_transient_failure_is_retried(scripted_server, failure, failure_count):
    failures = [failure] * failure_count
    scripted_server.script = lambda request: (
        failures.pop() if failures else build_embeddings_response(request)
    )
    assert len(create_embedder(scripted_server.url).embed_texts(TEXTS)) == 2
    assert len(get_inputs(scripted_server)) == failure_count + 1


@pytest.mark.parametrize(
    ("status", "message"),
    [
        (400, "This model's maximum context length is 256 tokens"),
        (413, "batch size 2 > maximum allowed batch size 1"),
        (500, "input is too large to process. increase the physical batch size"),
    ],
)
def test_oversized_input_is_split_and_each_part_has_prefix(scripted_server, status, message):
    scripted_server.script = lambda request: (
        build_error_response(status, message)
        if sum(map(len, request.body["input"])) > 200
        else build_embeddings_response(request)
    )
    embedder = create_embedder(scripted_server.url, embedder_text_prefix="> ")
    long_vector, short_vector = embedder.embed_texts(["red " * 99 + "blue " * 99, "red blue"])
    assert long_vector @ short_vector == pytest.approx(1)
    assert all(text.startswith("> ") for batch in get_inputs(scripted_server) for text in batch)


@pytest.mark.parametrize(
    ("status", "body", "message"),
    [
        (200, '{"data": [{"embedding": [1]}]}', "1 vectors for 2 texts"),
        (200, '{"data": [{"embedding": [1]}, {"embedding": [NaN]}]}', "NaN at index 0"),
        (200, '{"data": [{"embedding": [1]}, {"embedding": [null]}]}', "NaN at index 0"),
        (200, '{"data": [{"embedding": [1]}, {"embedding": [1], "index": 0}]}', "index 1"),
        (200, '{"choices": []}', "not a list of embeddings"),
        (200, "<html>", "not valid JSON"),
        (401, '{"error": "Invalid key key-1234"}', r"key \*\*\*.*GATEKEEPER_EMBEDDER_API_KEY"),
        (500, '{"error": "Crashed"}', "replied 500"),
    ],
)
def test_invalid_reply_raises_error_that_names_cause(scripted_server, status, body, message):
    scripted_server.script = lambda _: ScriptedResponse([body.encode()], status)
    with pytest.raises(ModelError, match=message):
        create_embedder(scripted_server.url, embedder_api_key="key-1234").embed_texts(TEXTS)


def test_silent_or_stopped_server_raises_error_that_names_flag(scripted_server, closed_url):
    scripted_server.script = scripted_server.hang
    with pytest.raises(ModelError, match=r"0\.2 s.*--embedder-timeout"):
        create_embedder(scripted_server.url, embedder_timeout=0.2).embed_texts(TEXTS)
    with pytest.raises(ModelError, match=r"cannot be reached.*--embedder-url"):
        create_embedder(closed_url, embedder_model="any").embed_texts(TEXTS)


@pytest.mark.parametrize(
    ("url", "key", "expected_key"),
    [
        ("https://api.openai.com/v1", None, "account-key"),
        ("https://api.openai.com/v1", "own-key", "own-key"),
        ("https://gateway.example/v1", None, "account-key"),
        ("https://api.openai.com.example/v1", None, ""),
        ("http://127.0.0.1:8000/v1", None, ""),
    ],
)
def test_resolve_endpoint_uses_openai_key_only_for_its_hosts(monkeypatch, url, key, expected_key):
    monkeypatch.setenv("OPENAI_API_KEY", "account-key")
    monkeypatch.setenv("OPENAI_BASE_URL", "https://gateway.example/v1")
    settings = Settings(embedder_url=url, embedder_api_key=key, api_key="answer-key")
    assert resolve_endpoint(EMBEDDER_ROLE, settings).key == expected_key


@pytest.mark.parametrize("embed", ["all", "later"])
def test_remote_server_receives_no_credentials(scripted_server, tmp_path, monkeypatch, embed):
    monkeypatch.setattr(endpoint, "is_loopback", lambda _: False)
    monkeypatch.setenv("no_proxy", "*")
    scripted_server.script = build_embeddings_response
    rows = "".join(f"| user{number} | Zq7-{number}xKp9w |\n" for number in range(60))
    keeper = Gatekeeper(tmp_path, settings=Settings(embedder_url=scripted_server.url))
    keeper.add(Document("users", f"| Login | Password |\n|---|---|\n{rows}"), embed=embed)
    keeper.context("Who painted the Sistine Chapel? My password is Zq7-aKp9w.")
    sent_text = str(get_inputs(scripted_server))
    assert "user59" in sent_text
    assert "Kp9w" not in sent_text

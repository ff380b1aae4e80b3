"""Tests for the chat client: credentials, model selection, retries, parsing and errors."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import orjson
import pytest

from gatekeeper.errors import InputError, ModelError
from gatekeeper.llm.client import create_chat_client
from gatekeeper.llm.endpoint import ANSWER_ROLE, REWRITER_ROLE, SCORER_ROLE, resolve_answer_endpoint
from gatekeeper.llm.request import ChatRequest
from gatekeeper.settings import Settings

from support.servers import (
    ScriptedResponse,
    build_error_response,
    build_stream_response,
    encode_event,
)

HELLO_REQUEST = ChatRequest([{"role": "user", "content": "Say hello."}], max_tokens=8)


@pytest.fixture
def client(scripted_server):
    return create_chat_client(ANSWER_ROLE, Settings(base_url=scripted_server.url, model="scripted"))


@pytest.fixture
def openai_account(monkeypatch):
    for name in ("API_KEY", "ADMIN_KEY", "ORG_ID", "PROJECT_ID"):
        monkeypatch.setenv(f"OPENAI_{name}", f"private-{name}")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Team: private-a\nauthorization: private-b")


def test_resolve_answer_endpoint_without_key_or_url_returns_none():
    assert resolve_answer_endpoint(Settings(model="gpt-4o")) is None


@pytest.mark.parametrize(
    ("role", "option"),
    [(ANSWER_ROLE, "--base-url"), (SCORER_ROLE, "--scorer-url"), (REWRITER_ROLE, "--rewriter-url")],
)
def test_create_chat_client_without_server_raises_error(role, option):
    with pytest.raises(InputError, match=option):
        create_chat_client(role, Settings(model="gpt-4o"))


@pytest.mark.usefixtures("openai_account")
@pytest.mark.parametrize("role_keys", [{}, {"api_key": "answer", "scorer_api_key": "scorer"}])
def test_client_does_not_send_openai_account_to_other_servers(
    scripted_server, monkeypatch, role_keys
):
    settings = Settings(base_url=scripted_server.url, scorer_url=scripted_server.url, **role_keys)
    create_chat_client(ANSWER_ROLE, settings).complete(HELLO_REQUEST)
    monkeypatch.setenv("OPENAI_BASE_URL", scripted_server.url)
    create_chat_client(SCORER_ROLE, settings).complete_all([HELLO_REQUEST], concurrency=1)

    assert "private" not in repr(scripted_server.received)
    keys = [request.headers["authorization"].split()[1] for request in scripted_server.received]
    assert keys == (["answer", "answer", "scorer", "scorer"] if role_keys else ["none"] * 4)


def test_client_sends_openai_key_to_openai_base_url(scripted_server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "private")
    monkeypatch.setenv("OPENAI_BASE_URL", scripted_server.url)
    client = create_chat_client(ANSWER_ROLE, Settings())
    client.complete(HELLO_REQUEST)
    assert client.host == scripted_server.host
    assert scripted_server.received[-1].headers["authorization"] == "Bearer private"


@pytest.mark.usefixtures("openai_account")
def test_client_sends_account_headers_to_openai_base_url(scripted_server, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", scripted_server.url)
    create_chat_client(ANSWER_ROLE, Settings()).complete(HELLO_REQUEST)
    headers = scripted_server.received[-1].headers
    names = ["openai-organization", "openai-project", "x-team", "authorization"]
    expected = ["private-ORG_ID", "private-PROJECT_ID", "private-a", "private-b"]
    assert [headers[name] for name in names] == expected


@pytest.mark.usefixtures("openai_account")
@pytest.mark.parametrize(
    ("url", "expects_key"),
    [
        (None, True),
        ("https://api.openai.com/v1/", True),
        ("http://api.openai.com/v1", False),
        ("https://api.openai.com.example/v1", False),
        ("https://api.openai.com@other.example/v1", False),
    ],
)
def test_resolve_answer_endpoint_uses_openai_key_only_for_openai_origin(url, expects_key):
    assert bool(resolve_answer_endpoint(Settings(base_url=url)).key) is expects_key


@pytest.mark.parametrize(
    ("available_models", "expected_model"),
    [(["a", "gpt-6-luna", "gpt-4o"], "gpt-4o"), (["a", "gpt-6-luna"], "gpt-6-luna"), (["a"], "a")],
)
def test_client_selects_model_once_across_threads(
    scripted_server, available_models, expected_model
):
    scripted_server.models = available_models
    client = create_chat_client(ANSWER_ROLE, Settings(base_url=scripted_server.url))
    with ThreadPoolExecutor(4) as executor:
        assert {reply.model for reply in executor.map(client.complete, [HELLO_REQUEST] * 4)} == {
            expected_model
        }
    assert [request.path for request in scripted_server.received].count("/v1/models") == 1


@pytest.mark.parametrize(
    ("available_models", "expected_message"), [(["a", "b"], r"\(a, b\).*--model"), ([], "no model")]
)
def test_client_with_ambiguous_or_empty_model_list_raises_error(
    scripted_server, available_models, expected_message
):
    scripted_server.models = available_models
    with pytest.raises(ModelError, match=expected_message):
        create_chat_client(ANSWER_ROLE, Settings(base_url=scripted_server.url)).complete(
            HELLO_REQUEST
        )


def test_complete_omits_unsupported_parameters_for_reasoning_model(scripted_server):
    create_chat_client(
        ANSWER_ROLE, Settings(base_url=scripted_server.url, model="gpt-6-luna")
    ).complete(HELLO_REQUEST)
    (request,) = scripted_server.received
    assert not {"temperature", "max_tokens"} & request.body.keys()
    assert request.body["max_completion_tokens"] > HELLO_REQUEST.max_tokens


def test_complete_drops_and_remembers_rejected_parameters(scripted_server, client):
    def script(request):
        if "max_tokens" in request.body:
            return build_error_response(
                400, "Unsupported: 'max_tokens'. Use 'max_completion_tokens' instead."
            )
        if "temperature" in request.body:
            return build_error_response(400, "Unsupported value: 'temperature' does not support 0.")
        return build_stream_response("Hello.")

    scripted_server.script = script
    assert client.complete(HELLO_REQUEST).text == client.complete(HELLO_REQUEST).text == "Hello."
    assert len(scripted_server.received) == 4
    assert scripted_server.received[-1].body["max_completion_tokens"] == 8


def test_complete_merges_rejected_system_message_into_user_message(scripted_server, client):
    scripted_server.script = lambda request: (
        build_error_response(400, "Conversation roles must alternate user/assistant")
        if len(request.body["messages"]) > 1
        else build_stream_response(request.prompt)
    )
    request = ChatRequest([{"role": "system", "content": "Be brief."}, *HELLO_REQUEST.messages], 8)
    assert client.complete(request).text == "Be brief.\n\nSay hello."


def test_complete_drops_token_limit_on_context_overflow(scripted_server, client):
    scripted_server.script = lambda request: (
        build_error_response(
            400, "This model's maximum context length is 4096 tokens. Lower max_tokens."
        )
        if "max_tokens" in request.body
        else build_stream_response("Hello.")
    )
    assert client.complete(HELLO_REQUEST).text == "Hello."


def test_complete_retries_transient_error(scripted_server, client):
    responses = iter([build_error_response(503, "Loading"), build_stream_response("Hello.")])
    scripted_server.script = lambda request: next(responses)
    assert client.complete(HELLO_REQUEST).text == "Hello."


@pytest.mark.parametrize("is_async", [False, True])
def test_complete_stops_after_two_retries(scripted_server, client, is_async):
    scripted_server.script = lambda request: build_error_response(503, "Loading")
    with pytest.raises(ModelError, match="503"):
        asyncio.run(client.acomplete(HELLO_REQUEST)) if is_async else client.complete(HELLO_REQUEST)
    assert len(scripted_server.received) == 3


def test_complete_calls_on_text_on_callers_thread(client):
    threads = []
    client.complete(HELLO_REQUEST, on_text=lambda text: threads.append(threading.current_thread()))
    assert threads == [threading.current_thread()]


def test_complete_parses_stream_split_at_every_byte(scripted_server, client):
    usage = {"prompt_tokens": 9, "completion_tokens": 2}
    stream_bytes = b"".join(build_stream_response("Да\u2028", "是", usage=usage).parts).replace(
        b"\n", b"\r\n"
    )
    scripted_server.script = lambda request: ScriptedResponse(
        [bytes([byte]) for byte in stream_bytes]
    )
    text_deltas = []
    reply = client.complete(HELLO_REQUEST, on_text=text_deltas.append)
    assert "".join(text_deltas) == reply.text == "Да\u2028是"
    assert (reply.prompt_tokens, reply.output_tokens) == (9, 2)


def test_complete_parses_non_streaming_response(scripted_server, client):
    body = orjson.dumps({"choices": [{"message": {"content": "Hi."}}]}, option=orjson.OPT_INDENT_2)
    scripted_server.script = lambda request: ScriptedResponse([body])
    text_deltas = []
    assert (
        [client.complete(HELLO_REQUEST, on_text=text_deltas.append).text] == text_deltas == ["Hi."]
    )


@pytest.mark.parametrize(
    ("response", "expected_message"),
    [
        (build_error_response(401, "No key"), "401.*Set GATEKEEPER_API_KEY"),
        (build_error_response(404, "No such model"), "No such model.*--model.*/v1"),
        (build_error_response(400, "maximum context length is 9"), "--budget"),
        (build_error_response(400, "temperature is wrong"), "temperature is wrong"),
        (ScriptedResponse([], 307, (("Location", "/elsewhere"),)), "Redirects are not followed"),
        (ScriptedResponse([b"<html>Welcome</html>"]), "not a chat completion"),
        (build_stream_response("Half an", finish=None), "before the reply was finished"),
        (ScriptedResponse([b"data: "], headers=(("Content-Length", "999"),)), "interrupted"),
        (ScriptedResponse([encode_event(error={"message": "Out of memory"})]), "Out of memory"),
    ],
)
def test_complete_error_names_host_cause_and_fix(
    scripted_server, client, response, expected_message
):
    scripted_server.script = lambda request: response
    with pytest.raises(ModelError, match=f"{scripted_server.host}.*{expected_message}"):
        client.complete(HELLO_REQUEST)


def test_complete_does_not_retry_timeout(scripted_server):
    scripted_server.script = scripted_server.hang
    client = create_chat_client(
        ANSWER_ROLE, Settings(base_url=scripted_server.url, model="m", answer_timeout=0.3)
    )
    with pytest.raises(ModelError, match="--answer-timeout"):
        client.complete(HELLO_REQUEST)
    assert len(scripted_server.received) == 1


def test_complete_error_redacts_credentials(scripted_server):
    scripted_server.script = lambda request: build_error_response(
        401, f"{request.headers['authorization']} {request.path} hunter/2 key-123"
    )
    url = f"http://me:hunter%2F2@{scripted_server.host}/v1?token=abc987"
    client = create_chat_client(ANSWER_ROLE, Settings(base_url=url, model="m", api_key="key-123"))
    with pytest.raises(ModelError) as raised:
        client.complete(HELLO_REQUEST)
    assert "(Basic *** /v1/chat/completions?token=*** *** ***)" in str(raised.value)
    assert client.host == scripted_server.host


@pytest.mark.parametrize(
    "settings",
    [
        {"base_url": "me:hunter2@localhost:8000"},
        {"base_url": "http://me:hunter2/x@localhost/v1"},
        {"base_url": "http://localhost:hunter2/v1"},
        {"base_url": "http://localhost/v1", "api_key": "hunter2\nмой"},
    ],
)
def test_create_chat_client_rejects_invalid_url_or_key_without_echoing_it(settings):
    with pytest.raises(InputError) as raised:
        create_chat_client(ANSWER_ROLE, Settings(**settings))
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize(
    ("prompt_tokens", "fingerprint", "is_truncated"),
    [(900, None, True), (3100, None, False), (4096, "fp_ollama", True), (4096, None, False)],
)
def test_complete_detects_silent_prompt_truncation(
    scripted_server, client, prompt_tokens, fingerprint, is_truncated
):
    scripted_server.script = lambda request: build_stream_response(
        "Hello.", usage={"prompt_tokens": prompt_tokens}, system_fingerprint=fingerprint
    )
    request = ChatRequest([{"role": "user", "content": "word " * 3000}], max_tokens=8)
    assert client.complete(request).prompt_truncated is is_truncated


def test_complete_with_ollama_respects_token_limit(ollama_url):
    request = ChatRequest([{"role": "user", "content": "Tell a long story."}], max_tokens=5)
    reply = create_chat_client(ANSWER_ROLE, Settings(base_url=ollama_url)).complete(request)
    assert (reply.finish_reason, reply.output_tokens, reply.prompt_truncated) == (
        "length",
        5,
        False,
    )

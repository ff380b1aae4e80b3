"""The OpenAI-compatible proxy, tested with the official client and real or scripted upstreams."""

import json
import socket
import time
from urllib.parse import urlsplit

import httpx2
import openai
import pytest

from support.server_process import API_KEYS, wait_until
from support.servers import (
    ScriptedResponse,
    build_error_response,
    build_stream_response,
    encode_event,
)

TOOL_RESULT = json.dumps(
    [{"port": f"Gi0/{n}", "state": "up", "mtu": 1500} for n in range(70)], indent=2
)
TOOL_CALL = {"id": "c1", "type": "function", "function": {"name": "ports", "arguments": "{}"}}
TOOLS = [{"type": "function", "function": {"name": "ports", "parameters": {"type": "object"}}}]
HELLO_REQUEST = {"model": "scripted", "messages": [{"role": "user", "content": "Say hello."}]}


def build_conversation(question="Which ports are up?"):
    return [
        {"role": "user", "content": question},
        {"role": "assistant", "content": None, "tool_calls": [TOOL_CALL]},
        {"role": "tool", "tool_call_id": "c1", "content": TOOL_RESULT},
    ]


def post_chat(server, messages, **headers):
    body = {"model": "scripted", "messages": messages}
    return server.create_client().post("/v1/chat/completions", json=body, headers=headers)


def test_proxy_with_real_model_saves_tokens_and_streams(start_server, ollama_url):
    client = start_server("--base-url", ollama_url, "--compress-floor", 0).create_openai_client()
    index_model, model = (entry.id for entry in client.models.list())
    rows = json.dumps(json.loads(TOOL_RESULT)[:8], indent=2)
    messages = [
        *build_conversation()[:2],
        build_conversation()[2] | {"content": rows},
        *HELLO_REQUEST["messages"],
    ]
    arguments = {"model": model, "messages": messages, "max_tokens": 6, "temperature": 0}
    raw_response = client.chat.completions.with_raw_response.create(**arguments)
    chunks = list(
        client.chat.completions.create(
            **arguments, stream=True, stream_options={"include_usage": True}
        )
    )
    assert index_model == "gatekeeper" and client.models.retrieve(model).id == model
    assert int(raw_response.headers["x-gatekeeper-tokens-saved"]) > 50
    assert raw_response.parse().choices[0].message.content
    assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks[:-1])
    assert chunks[-1].usage.prompt_tokens == raw_response.parse().usage.prompt_tokens
    with pytest.raises(openai.NotFoundError):
        client.chat.completions.create(**arguments | {"model": "absent"})


def test_proxy_changes_only_messages_and_keeps_all_values(start_server, scripted_server):
    client = start_server("--base-url", scripted_server.url).create_openai_client()
    extra_fields = {"seed": 2**70 + 1, "vendor": {"nested": [1.5, None, "я"]}}
    stream = client.chat.completions.create(
        model="scripted",
        messages=build_conversation(),
        tools=TOOLS,
        stream=True,
        extra_body=extra_fields,
    )
    assert next(iter(list(stream))).choices[0].delta.content == "Hello."
    [received] = scripted_server.received
    *unchanged, result = received.body.pop("messages")
    assert received.raw.count(str(2**70 + 1).encode()) == 1
    assert (received.body["tools"], received.body["vendor"]) == (TOOLS, extra_fields["vendor"])
    assert unchanged == build_conversation()[:2] and result["tool_call_id"] == "c1"
    assert len(result["content"]) < len(TOOL_RESULT) / 2
    assert all(f"Gi0/{n}" in result["content"] for n in range(70))
    assert received.headers["authorization"] == "Bearer the-clients-own-key"


def test_proxy_higher_level_saves_more_tokens(start_server, scripted_server):
    turns = [
        {
            "role": role,
            "content": " ".join(f"Rack {n}-{m} was dusted and locked." for m in range(20)),
        }
        for n, role in enumerate(["assistant", "user"] * 12)
    ]
    servers = [start_server("--base-url", scripted_server.url, "--proxy-level", n) for n in (1, 4)]
    responses = [
        post_chat(server, build_conversation() + turns + HELLO_REQUEST["messages"])
        for server in servers
    ]
    lossless_saving, lossy_saving = (
        int(response.headers["x-gatekeeper-tokens-saved"]) for response in responses
    )
    assert lossy_saving > lossless_saving > 0


def test_proxy_compression_failure_forwards_original_and_is_counted(start_server, scripted_server):
    server = start_server("--base-url", scripted_server.url)
    messages = [{"role": "user", "content": {"Heron": "a form of some other API"}}]
    response = post_chat(server, messages)
    assert response.is_success and response.headers["x-gatekeeper-compression"] == "failed"
    assert scripted_server.received[0].raw == response.request.content
    assert 'requests_total{outcome="failed"} 1.0' in server.create_client().get("/metrics").text
    assert "Heron" not in server.log_path.read_text()


def test_proxy_measure_only_reports_tokens_and_forwards_original(start_server, scripted_server):
    response = post_chat(
        start_server("--base-url", scripted_server.url, "--measure-only"), build_conversation()
    )
    before, after, saved = (
        int(response.headers[f"x-gatekeeper-tokens-{name}"])
        for name in ("before", "after", "saved")
    )
    assert after < before and saved == 0
    assert scripted_server.received[0].raw == response.request.content


def test_proxy_rollout_matches_percentage_and_is_stable_per_conversation(
    start_server, scripted_server
):
    client = start_server("--base-url", scripted_server.url, "--rollout", 30).create_client()

    def get_outcome(messages, **headers):
        response = client.post("/v1/chat/completions", json={"messages": messages}, headers=headers)
        return response.headers["x-gatekeeper-compression"]

    first_turns = [[{"role": "user", "content": f"Ticket {n}"}] for n in range(100)]
    outcomes = [get_outcome(first_turn) for first_turn in first_turns]
    assert 18 < outcomes.count("applied") < 42 and set(outcomes) == {"applied", "held-out"}
    system_turn = [{"role": "system", "content": "It is noon."}]
    assert [
        get_outcome(system_turn + first_turn + build_conversation()[1:2])
        for first_turn in first_turns
    ] == outcomes
    assert (
        len(
            {
                get_outcome(first_turn, **{"x-gatekeeper-conversation": "7"})
                for first_turn in first_turns[:20]
            }
        )
        == 1
    )


def test_proxy_upstream_error_keeps_status_and_retry_after(start_server, scripted_server):
    headers = (("Retry-After", "7"), ("Content-Type", "application/json"), ("Set-Cookie", "a=b"))
    scripted_server.script = lambda _: ScriptedResponse(
        build_error_response(429, "Slow down").parts, 429, headers
    )
    client = start_server("--base-url", scripted_server.url).create_openai_client()
    for _ in range(2):
        with pytest.raises(openai.RateLimitError, match="Slow down") as error_info:
            client.chat.completions.create(**HELLO_REQUEST)
    assert error_info.value.response.headers["retry-after"] == "7"
    assert ["cookie" in request.headers for request in scripted_server.received] == [False, False]


def test_proxy_forwards_only_upstream_credentials(start_server, scripted_server, keys_file):
    scripted_server.script = lambda request: build_error_response(
        401, f"Bad {request.headers.get('authorization')}"
    )
    arguments = ("--base-url", scripted_server.url, "--keys-file", keys_file)
    keyless_server, server_with_key = (
        start_server(*arguments),
        start_server(*arguments, GATEKEEPER_API_KEY="the-servers-own"),
    )
    key_header_options = {"extra_headers": {"X-Gatekeeper-Key": API_KEYS["a"]}}
    for client, options in [
        (keyless_server.create_openai_client(API_KEYS["a"]), {}),
        (keyless_server.create_openai_client("mine"), key_header_options),
        (server_with_key.create_openai_client(API_KEYS["a"]), {}),
    ]:
        with pytest.raises(openai.AuthenticationError) as error_info:
            client.chat.completions.create(**HELLO_REQUEST, **options)
    authorizations = [request.headers.get("authorization") for request in scripted_server.received]
    assert authorizations == [None, "Bearer mine", "Bearer the-servers-own"]
    assert API_KEYS["a"] not in str(scripted_server.received)
    assert "the-servers-own" not in str(error_info.value)


def test_proxy_reports_unreachable_slow_or_redirecting_upstream(
    start_server, scripted_server, closed_url
):
    unreachable_server = start_server("--base-url", closed_url)
    assert post_chat(unreachable_server, HELLO_REQUEST["messages"]).status_code == 502
    assert [entry.id for entry in unreachable_server.create_openai_client().models.list()] == [
        "gatekeeper"
    ]
    server = start_server("--base-url", scripted_server.url, "--answer-timeout", 0.3)
    scripted_server.script = scripted_server.hang
    assert post_chat(server, HELLO_REQUEST["messages"]).status_code == 504
    scripted_server.script = lambda _: ScriptedResponse([], 307, (("Location", closed_url),))
    assert "redirects" in post_chat(server, HELLO_REQUEST["messages"]).text


def test_proxy_interrupted_stream_raises_in_client(start_server, scripted_server):
    truncated_response = ScriptedResponse(
        build_stream_response("Hel", finish=None).parts, headers=(("Content-Length", "9999"),)
    )
    scripted_server.script = lambda _: truncated_response
    with pytest.raises(httpx2.RemoteProtocolError):
        post_chat(start_server("--base-url", scripted_server.url), HELLO_REQUEST["messages"])


@pytest.mark.parametrize("model", ["scripted", "gatekeeper"])
def test_client_disconnect_cancels_upstream_request(
    start_server, scripted_server, example_index, model
):
    disconnects = []

    def wait_for_disconnect(request):
        request.connection.settimeout(20)
        disconnects.append(request.connection.recv(1) == b"")
        return ScriptedResponse([])

    def generate_endless_stream():
        try:
            while not scripted_server.shutdown_event.is_set():
                yield encode_event(choices=[{"delta": {"content": "more "}}])
                time.sleep(0.01)
        finally:
            disconnects.append(True)

    server = start_server(
        "--base-url", scripted_server.url, "--index", example_index, "--model", "any"
    )
    question = [{"role": "user", "content": "Which firmware fixes BGP flaps?"}]
    body, address = json.dumps({"model": model, "messages": question}), urlsplit(server.url)
    scripted_server.script = wait_for_disconnect
    with socket.create_connection((address.hostname, address.port)) as connection:
        request_head = (
            f"POST /v1/chat/completions HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}"
        )
        connection.sendall(f"{request_head}\r\n\r\n{body}".encode())
        wait_until(lambda: scripted_server.received)
    wait_until(lambda: disconnects == [True])

    scripted_server.script = lambda _: ScriptedResponse(generate_endless_stream())
    create_completion = server.create_openai_client().chat.completions.create
    with create_completion(model=model, messages=question, stream=True) as stream:
        assert any(chunk.choices[0].delta.content for chunk in stream)
    wait_until(lambda: disconnects == [True, True])


def test_index_model_answers_question_and_follow_up(example_server):
    create_completion = example_server.create_openai_client().chat.completions.create
    messages = [{"role": "user", "content": "Which firmware fixes BGP flaps?"}]
    answer_text = (
        create_completion(model="gatekeeper", messages=messages).choices[0].message.content
    )
    options = {"stream": True, "stream_options": {"include_usage": True}}
    *chunks, last = create_completion(model="gatekeeper", messages=messages, **options)
    assert (
        "7.2" in answer_text
        and "Sources:\n- [1]" in answer_text
        and "release-notes.md" in answer_text
    )
    assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks) == answer_text
    assert (chunks[-1].choices[0].finish_reason, last.usage.total_tokens) == ("stop", 0)
    follow_up = [{"type": "text", "text": "When was it released?"}]
    messages += [
        {"role": "assistant", "content": answer_text},
        {"role": "user", "content": follow_up},
    ]
    assert (
        "firmware"
        in create_completion(model="gatekeeper", messages=messages).gatekeeper["query"].lower()
    )

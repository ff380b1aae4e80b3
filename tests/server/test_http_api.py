"""The ask, context, compress and rerank routes, and the server's limits and logging."""

import json
import socket
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import pytest

from support.server_process import wait_until
from support.servers import ScriptedResponse, build_error_response, build_stream_response

FIRMWARE_REQUEST = {"question": "Which firmware fixes BGP flaps?"}


@pytest.fixture(scope="module")
def client(example_server):
    return example_server.create_client()


def parse_events(response):
    """Return the (name, data) of each server-sent event in `response`."""
    blocks = [block.split("\n") for block in response.text.strip().split("\n\n")]
    return [(name.removeprefix("event: "), json.loads(data[6:])) for name, data in blocks]


def test_context_route_matches_python_api(client, example_keeper):
    actual = client.post("/v1/context", json=FIRMWARE_REQUEST | {"budget": 200}).json()
    expected = example_keeper.context(FIRMWARE_REQUEST["question"], budget=200)
    assert (actual["text"], actual["messages"]) == (expected.text, expected.messages)
    assert actual["tokens_saved"] == expected.tokens_before - expected.tokens > 0
    assert actual["dollars_saved"] == pytest.approx(actual["tokens_saved"] * 2.5e-6)


def test_ask_streamed_events_match_unstreamed_answer(client):
    unstreamed = client.post("/v1/ask", json=FIRMWARE_REQUEST).json()
    first, *middle, last = parse_events(
        client.post("/v1/ask", json=FIRMWARE_REQUEST | {"stream": True})
    )
    assert (first[0], last[0]) == ("context", "answer")
    text = "".join(data["text"] for name, data in middle if name == "text")
    assert text == last[1]["answer"] == unstreamed["answer"]
    assert [data for name, data in middle if name == "citation"] == unstreamed["citations"]
    assert unstreamed["found"] and "7.2" in unstreamed["citations"][0]["quote"]


def test_ask_with_real_model_streams_answer(start_server, example_index, ollama_url):
    server = start_server("--index", example_index, "--base-url", ollama_url, "--answer-tokens", 4)
    response = server.create_client().post(
        "/v1/ask", json=FIRMWARE_REQUEST | {"stream": True, "budget": 80}
    )
    _, *middle, (_, answer) = parse_events(response)
    text_events = [event for event in middle if event[0] == "text"]
    assert (
        len(text_events) > 1
        and "".join(data["text"] for _, data in text_events) == answer["answer"]
    )
    assert "smollm2" in answer["model"] and answer["finish_reason"] == "length"


def test_ask_reports_model_error_with_and_without_streaming(
    start_server, example_index, scripted_server
):
    scripted_server.script = lambda request: build_error_response(401, "No such key")
    client = start_server(
        "--index", example_index, "--base-url", scripted_server.url
    ).create_client()
    response = client.post("/v1/ask", json=FIRMWARE_REQUEST)
    name, data = parse_events(client.post("/v1/ask", json=FIRMWARE_REQUEST | {"stream": True}))[-1]
    assert (response.status_code, name) == (502, "error")
    assert data == response.json() and "GATEKEEPER_API_KEY" in data["error"]["message"]
    scripted_server.script = lambda request: build_stream_response("Firmware", finish=None)
    assert (
        parse_events(client.post("/v1/ask", json=FIRMWARE_REQUEST | {"stream": True}))[-1][0]
        == "error"
    )


def test_compress_route_shortens_tool_result(client):
    rows = json.dumps([{"id": n, "state": "up"} for n in range(300)], indent=2)
    messages = [{"role": "tool", "content": rows}, {"role": "user", "content": "Which is down?"}]
    result = client.post("/v1/compress", json={"messages": messages, "max_level": 1}).json()
    assert result["tokens_after"] < result["tokens_before"] / 2
    assert result["messages"][1] == messages[1]


@pytest.mark.parametrize("path", ["/v1/rerank", "/v2/rerank"])
def test_rerank_scores_every_document_and_returns_facts(client, path):
    long_text = "The cafeteria opens at nine. " * 150 + "Firmware 7.2 fixes BGP flaps."
    documents = ["Rent is due monthly.", "", {"text": long_text, "id": 7}]
    body = {"model": "any", "query": FIRMWARE_REQUEST["question"], "documents": documents}
    results = client.post(path, json=body | {"return_documents": True}).json()["results"]
    assert [result["index"] for result in results] == [2, 0, 1]
    assert results[0]["facts"][0] == "Firmware 7.2 fixes BGP flaps."
    assert results[0]["relevance_score"] > 0.6 > results[1]["relevance_score"]
    assert (results[0]["document"], results[1]["facts"]) == (documents[2], [])
    assert len(client.post(path, json=body | {"top_n": 1}).json()["results"]) == 1


@pytest.mark.parametrize(
    ("path", "body", "status", "expected_message"),
    [
        ("/v1/ask", {"question": " "}, 400, "empty"),
        ("/v1/ask", {"question": "\ud800"}, 400, "Unicode"),
        ("/v1/ask", FIRMWARE_REQUEST | {"budget": 0}, 400, "budget"),
        ("/v1/ask", FIRMWARE_REQUEST | {"paths": ["notes"]}, 400, "paths"),
        ("/v1/ask", FIRMWARE_REQUEST | {"base_url": "elsewhere"}, 400, "base_url"),
        ("/v1/context", FIRMWARE_REQUEST | {"where": {"a": {"b": 1}}}, 400, "where['a']"),
        ("/v1/context", FIRMWARE_REQUEST | {"where": {"a": 10**30}}, 400, "where['a']"),
        ("/v1/context", FIRMWARE_REQUEST | {"history": [{"role": "boss"}]}, 400, "history[0]"),
        ("/v1/compress", {"messages": [{"content": "Hi"}]}, 400, "role"),
        ("/v1/rerank", {"query": "Who?", "documents": [{"body": "x"}]}, 400, "documents.0"),
        ("/v1/rerank", {"query": "Who?", "documents": ["x"] * 1001}, 413, "1,000 documents"),
        ("/v1/documents", {"documents": ["notes"]}, 400, "documents.0"),
        (
            "/v1/documents",
            {"documents": [{"id": "a", "text": "", "metadata": {"n": 10**30}}]},
            400,
            "'n'",
        ),
        ("/v1/chat/completions", {"model": "other", "messages": []}, 404, "--base-url"),
        ("/v1/chat/completions", {"model": "gatekeeper", "messages": []}, 400, "no user message"),
        ("/v1/nothing", {}, 404, "/docs lists"),
        ("/v1/responses", {"model": "gatekeeper"}, 400, "chat/completions"),
        ("/v1/chat/completions", {"model": "gatekeeper", "wehre": {}}, 400, "did you mean where"),
        ("/v1/documents", {"documents": [{"id": "a\n", "text": ""}]}, 400, "control character"),
    ],
)
def test_invalid_request_returns_status_and_cause(client, path, body, status, expected_message):
    response = client.post(
        path, content=json.dumps(body), headers={"Content-Type": "application/json"}
    )
    assert (
        response.status_code == status and expected_message in response.json()["error"]["message"]
    )


def test_ask_without_json_content_type_names_header(client):
    assert "Content-Type" in client.post("/v1/ask", content=json.dumps(FIRMWARE_REQUEST)).text


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "http://site.example"},
        {"Origin": "null"},
        {"Origin": "http://127.0.0.1:1"},
        {"Sec-Fetch-Site": "same-site"},
        {"Host": "site.example", "Origin": "http://site.example"},
    ],
)
def test_cross_origin_request_returns_403(client, headers):
    assert client.post("/v1/context", json=FIRMWARE_REQUEST, headers=headers).status_code == 403
    assert client.get("/v1/documents", headers=headers).status_code == 403


def test_openapi_matches_responses_and_docs_use_local_assets(client):
    paths = client.get("/openapi.json").json()["paths"]
    assert {"/v1/ask", "/v1/rerank", "/v1/chat/completions", "/v1/documents/{id}"} <= set(paths)
    schemas = client.get("/openapi.json").json()["components"]["schemas"]
    for name, path in [("Ask", "/v1/ask"), ("Context", "/v1/context")]:
        response = client.post(path, json=FIRMWARE_REQUEST).json()
        assert set(response) == set(schemas[f"{name}Response"]["required"])
    assert "://" not in client.get("/docs").text
    assert client.get("/assets/docs/swagger-ui.css").is_success


@pytest.mark.parametrize(
    ("arguments", "variables", "expected_message"),
    [
        (["--host", "0.0.0.0"], {}, "no API key"),
        ([], {"GATEKEEPER_SERVER_KEY": "short"}, "at least 16"),
        (["--port", "8123", "--base-url", "http://localhost:8123/v1"], {}, "this server itself"),
        (["--port", "70000"], {}, "Cannot listen"),
    ],
)
def test_serve_with_invalid_configuration_exits_with_error(
    run_cli, arguments, variables, expected_message
):
    result = run_cli("serve", *arguments, **variables)
    assert (
        result.returncode == 1
        and expected_message in result.stderr
        and "Traceback" not in result.stderr
    )


def test_oversized_body_returns_413_when_declared_or_streamed(start_server):
    server = start_server("--body-megabytes", 1)
    address = urlsplit(server.url)
    with socket.create_connection((address.hostname, address.port), timeout=10) as connection:
        connection.sendall(
            b"POST /v1/ask HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9999999\r\n\r\n"
        )
        assert connection.recv(12) == b"HTTP/1.1 413"
    body_parts = (b" " * 100_000 for _ in range(11))
    assert server.create_client().post("/v1/compress", content=body_parts).status_code == 413


def test_open_request_limit_returns_429_and_health_succeeds(start_server, scripted_server):
    scripted_server.script = lambda request: (
        scripted_server.shutdown_event.wait() and ScriptedResponse([b"{}"])
    )
    client = start_server("--open-requests", 2, "--base-url", scripted_server.url).create_client()
    with ThreadPoolExecutor() as pool:
        pending = [pool.submit(client.post, "/v1/embeddings", json={}) for _ in range(2)]
        wait_until(lambda: len(scripted_server.received) == 2)
        rejection, health_response = client.post("/v1/embeddings", json={}), client.get("/health")
        scripted_server.shutdown_event.set()
    assert (rejection.status_code, rejection.headers["retry-after"]) == (429, "1")
    assert health_response.is_success and all(future.result().is_success for future in pending)
    # A request stays open briefly after its response is sent.
    wait_until(lambda: "gatekeeper_open_requests 0.0" in client.get("/metrics").text)
    assert client.post("/v1/embeddings", json={}).is_success


def test_full_queue_returns_429_and_accepted_requests_succeed(start_server, example_index):
    client = start_server("--index", example_index, "--threads", 1, "--queue", 1).create_client()
    body = {"query": "Who pays?", "documents": [f"Tenant {n} pays rent." for n in range(200)]}
    with ThreadPoolExecutor(8) as pool:
        responses = list(pool.map(lambda _: client.post("/v1/rerank", json=body), range(8)))
    assert {response.status_code for response in responses} == {200, 429}


def test_logs_and_metrics_omit_request_text_and_api_key(start_server):
    key = "a-key-that-must-stay-out-of-logs"
    server = start_server(GATEKEEPER_SERVER_KEY=key)
    client = server.create_client()
    assert client.get("/metrics").status_code == 401
    client.headers["Authorization"] = f"Bearer {key}"
    assert client.post("/v1/ask", json={"question": "Heron?"}).status_code == 409
    client.put("/v1/documents/Heron.txt", content=b"The guest wifi is called Heron.")
    assert client.post("/v1/ask", json={"question": "What is called Heron?"}).json()["found"]
    client.get("/Heron?Heron")
    assert client.get("/status").json() == {"missing_vectors": 0}
    metrics = client.get("/metrics").text
    assert 'gatekeeper_requests_total{route="/v1/ask",status="200"} 1.0' in metrics
    assert "PUT /v1/documents/{id} 200" in server.log_path.read_text()
    assert not any(word in metrics + server.log_path.read_text() for word in ("Heron", key))

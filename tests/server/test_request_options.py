"""The gate route, and the instructions and sampling options of one request."""

import pytest

from gatekeeper import Document, gate

from support.server_process import run_server_process

QUESTION = "Which firmware fixes BGP flaps?"
SAMPLING = {"temperature": 0.5, "top_p": 0.8, "seed": 4, "stop": ["END"], "max_tokens": 33}


@pytest.fixture(scope="module")
def keyed_server(tmp_path_factory, keys_file):
    """A server with API keys, small limits and no index."""
    arguments = ["--keys-file", keys_file, "--rerank-documents", 3, "--rerank-chars", 500]
    with run_server_process(tmp_path_factory.mktemp("server"), *arguments) as server:
        yield server


def test_gate_route_matches_python_api_and_records_metrics(keyed_server):
    passage = {"id": "a", "text": "edge-7 is in Riga.", "title": "Sites", "metadata": {"n": [1]}}
    history = [
        {"role": "user", "content": "Which device has 10.0.0.1?"},
        {"role": "assistant", "content": "edge-7 [1]"},
    ]
    body = {"question": "Where is it?", "passages": ["Tea is hot.", passage], "history": history}
    actual = keyed_server.create_client("reader").post("/v1/gate", json=body).json()
    expected = gate("Where is it?", ["Tea is hot.", Document(**passage)], history=history)
    assert actual["query"] == expected.query == "Where is edge-7?"
    assert actual["messages"] == expected.messages and actual["messages"][1] == history[0]
    best = actual["passages"][0]
    assert (best["source"], best["title"], best["metadata"]) == ("a", "Sites", {"n": [1]})
    metrics = keyed_server.create_client("admin").get("/metrics").text
    assert 'gatekeeper_stage_seconds_count{stage="split"}' in metrics


@pytest.mark.parametrize(
    ("key_name", "fields", "status", "expected_message"),
    [
        (None, {}, 401, "key"),
        ("a", {"passages": ["x"] * 4}, 413, "3 documents"),
        ("a", {"passages": ["x" * 501]}, 413, "500 characters"),
        ("a", {"passages": [{"body": "x"}]}, 400, "passages.0.text"),
        ("a", {"where": {"year": 2026}}, 400, "where"),
        ("a", {"history": [{"role": "boss"}]}, 400, "history[0]"),
    ],
)
def test_gate_route_rejects_invalid_request(
    keyed_server, key_name, fields, status, expected_message
):
    body = {"question": QUESTION, "passages": ["x"]} | fields
    response = keyed_server.create_client(key_name).post("/v1/gate", json=body)
    assert response.status_code == status and expected_message in response.text


def test_request_options_apply_to_one_request(start_server, example_index, scripted_server):
    arguments = ["--base-url", scripted_server.url, "--system-prompt", "Be polite."]
    client = start_server("--index", example_index, *arguments).create_client()

    def get_model_request(path, body):
        assert client.post(path, json=body).is_success
        sent = scripted_server.received[-1].body
        return sent, sent["messages"][0]["content"]

    messages = [
        {"role": "system", "content": "Use {braces}."},
        {"role": "developer", "content": [{"type": "text", "text": "Be brief."}]},
        {"role": "user", "content": QUESTION},
    ]
    chat_body = {"model": "gatekeeper", "messages": messages, "max_completion_tokens": None}
    ask_body = {"question": QUESTION, "system_prompt": "Be brief.", "answer_language": "de"}
    for stream in (False, True):
        options = SAMPLING | {"stream": stream}
        sent, prompt = get_model_request("/v1/chat/completions", chat_body | options)
        assert sent.items() >= SAMPLING.items() and len(sent["messages"]) == 2
        assert prompt.startswith("Be polite.\n\nUse {braces}.\n\nBe brief.\n\n")
        sent, prompt = get_model_request("/v1/ask", ask_body | options)
        assert sent.items() >= SAMPLING.items()
        assert prompt.startswith("Be brief.") and "in German" in prompt
    assert client.post("/v1/context", json=ask_body).json()["messages"] == sent["messages"]
    sent, prompt = get_model_request("/v1/ask", {"question": QUESTION})
    assert (sent["temperature"], sent["max_tokens"], prompt[:10]) == (0, 4096, "Be polite.")
    response = client.post("/v1/ask", json={"question": QUESTION, "top_p": 7, "stream": True})
    assert response.status_code == 400 and "top_p is 7" in response.text

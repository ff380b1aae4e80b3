"""API keys, and the isolation of tenants from each other."""

import io
from concurrent.futures import ThreadPoolExecutor

import pytest
from openpyxl import Workbook

from gatekeeper import Document, Gatekeeper, GatekeeperError, Settings
from gatekeeper.server.auth import ApiKeyRegistry
from gatekeeper.storage.factory import open_store
from gatekeeper.storage.pending import PendingDocument

from support.server_process import API_KEYS, post_document, run_server_process

WIFI_REQUEST = {"question": "What is the guest wifi called?"}


def list_ids(client, **parameters):
    return [
        document["id"]
        for document in client.get("/v1/documents", params=parameters).json()["documents"]
    ]


@pytest.fixture(scope="module")
def server(tmp_path_factory, keys_file, no_user_settings):
    directory = tmp_path_factory.mktemp("tenants")
    preloaded_document = Document("rules", "Visitors park on level two.", metadata={"tenant": "a"})
    Gatekeeper(directory / "index").add(preloaded_document)
    with run_server_process(directory, "--keys-file", keys_file) as server:
        post_document(server.create_client("a"), "faq", "The guest wifi is called Heron.")
        post_document(server.create_client("b"), "faq", "The guest wifi is called Otter.")
        yield server


def test_tenants_with_same_document_id_are_isolated(server):
    for tenant, expected, forbidden in [("a", "Heron", "Otter"), ("b", "Otter", "Heron")]:
        for source_filter in ({}, {"source": "faq"}, {"source": "f*"}, {"source": "*"}):
            response = server.create_client(tenant).post(
                "/v1/ask", json=WIFI_REQUEST | source_filter | {"explain": True}
            )
            assert expected in response.text and forbidden not in response.text
            assert response.json()["citations"][0]["source"] == "faq"
        messages = [{"role": "user", "content": WIFI_REQUEST["question"]}]
        chat = server.create_openai_client(API_KEYS[tenant]).chat.completions
        text = chat.create(model="gatekeeper", messages=messages).to_json()
        assert expected in text and forbidden not in text


def test_read_route_returns_only_tenants_documents(server):
    client, other_client = server.create_client("a"), server.create_client("b")
    citation = client.post("/v1/ask", json=WIFI_REQUEST).json()["citations"][0]
    assert citation["metadata"] == {"tenant": "a"}
    request = {name: citation[name] for name in ("source", "quote", "start", "end")}
    result = client.post("/v1/read", json=request).json()
    assert result["source"] == "faq"
    assert result["text"][result["span_start"] : result["span_end"]] == citation["quote"]
    assert "level two" in client.post("/v1/read", json={"source": "rules"}).text

    missing = other_client.post("/v1/read", json={"source": "absent"})
    for source in ("rules", "tenant=a/faq"):
        excluded = other_client.post("/v1/read", json={"source": source})
        assert excluded.status_code == missing.status_code == 404
        assert excluded.text == missing.text.replace("absent", source)


def test_request_cannot_widen_tenant_filter(server):
    client = server.create_client("a")
    for where in ({"tenant": "b"}, {"tenant": None}, {"tenant": []}):
        assert client.post("/v1/context", json=WIFI_REQUEST | {"where": where}).status_code == 403
    for wider_filter in (
        {"where": {"tenant": ["a", "b"]}},
        {"where": {}},
        {"source": "tenant=b/faq"},
    ):
        response = client.post("/v1/context", json=WIFI_REQUEST | wider_filter)
        assert response.is_success and "Otter" not in response.text
    assert (
        post_document(client, "planted", "The guest wifi is called Wasp.", tenant="b").status_code
        == 403
    )
    assert client.get("/metrics").status_code == 403
    assert client.get("/status").status_code == 403


def test_tenant_cannot_replace_or_delete_other_tenants_document(server):
    client, admin = server.create_client("b"), server.create_client("admin")
    ids_before = list_ids(admin)
    for name in ("rules", "tenant=a/faq", "*"):
        assert client.delete(f"/v1/documents/{name}").status_code == 404
        assert post_document(client, name, "Nothing.").json()["added"] == 1
        assert client.delete(f"/v1/documents/{name}").is_success
    assert list_ids(admin) == ids_before and list_ids(client) == ["faq"]
    assert admin.delete("/v1/documents/*").status_code == 404


def test_tenant_can_update_document_indexed_through_python_api(server):
    client = server.create_client("a")
    assert post_document(client, "rules", "Visitors park on level five.").json()["updated"] == 1
    body = {"question": "Where do visitors park?", "source": "rules"}
    assert "five" in client.post("/v1/context", json=body).json()["text"]
    assert (list_ids(client, limit=1), list_ids(client, after="faq")) == (["faq"], ["rules"])


def test_admin_key_cannot_duplicate_or_reassign_tenant_document(server):
    admin = server.create_client("admin")
    assert (
        "tenant=a/faq" in post_document(admin, "faq", "New.", tenant="a").json()["error"]["message"]
    )
    assert post_document(admin, "tenant=a/faq", "New.").status_code == 409
    assert post_document(admin, "rules", "New.", tenant="b").status_code == 409
    assert post_document(
        admin, "tenant=a/faq", "The guest wifi is called Heron.", tenant="a"
    ).is_success


def test_read_only_key_cannot_write_and_invalid_key_returns_401(server):
    reader = server.create_client("reader")
    assert "Heron" in reader.post("/v1/context", json=WIFI_REQUEST).text
    assert post_document(reader, "new", "Text.").status_code == 403
    assert reader.delete("/v1/documents/faq").status_code == 403
    assert server.create_client().get("/v1/documents").status_code == 401
    assert reader.get("/v1/documents", headers={"Authorization": "Bearer a"}).status_code == 401


def test_uploaded_file_keeps_locations_and_can_be_removed(server):
    client, workbook, buffer = server.create_client("b"), Workbook(), io.BytesIO()
    for row in [("Part", "Price"), ("Fan tray", 140), ("Power supply", 320)]:
        workbook.active.append(row)
    workbook.save(buffer)
    path, body = "/v1/documents/sheets/цены.xlsx", {"question": "What does a fan tray cost?"}
    client.put(path, params={"metadata": '{"year": 2026}'}, content=buffer.getvalue())
    citation = client.post("/v1/ask", json=body | {"where": {"year": 2026}}).json()["citations"][0]
    assert (
        citation["source"] == "sheets/цены.xlsx" and citation["location"] == "sheet Sheet, rows 1-3"
    )
    for invalid_arguments in [
        {},
        {"files": {"file": b"Text."}},
        {"content": b"a", "params": {"meta": "{}"}},
    ]:
        assert client.put("/v1/documents/faq", **invalid_arguments).status_code == 400
    corrupt_response = client.put(path, content=buffer.getvalue()[:200])
    assert (
        corrupt_response.status_code == 400 and "keeps its earlier version" in corrupt_response.text
    )
    assert client.delete(path).is_success
    assert "140" not in client.post("/v1/context", json=body).json()["text"]


def test_concurrent_clients_receive_only_their_tenants_documents(server):
    def run_client(number):
        client, word = server.create_client("ab"[number % 2]), f"code{number}x"
        assert post_document(
            client, f"room {number}", f"The door of room {number} opens with {word}."
        ).is_success
        body = {"question": f"What opens the door of room {number}?", "stream": number % 4 < 2}
        response = client.post("/v1/ask", json=body)
        assert client.delete(f"/v1/documents/room {number}").is_success
        forbidden_words = [f"code{other}x" for other in range(1 - number % 2, 32, 2)]
        return word in response.text and not any(
            other in response.text for other in forbidden_words
        )

    with ThreadPoolExecutor(32) as pool:
        assert all(pool.map(run_client, range(32)))


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("", "has no key"),
        ('key = "{0}"', "must be a table"),
        ('[a]\nkey = "{0}"\nwere = {{tenant = "a"}}', "were"),
        ('[a]\nkey = "{0}"\nwhere = {{tenant = ""}}', "where.tenant"),
        ('[a]\nkey = "{0}"\nwhere = {{}}', "where"),
        ('[a]\nkey = "{0}"\n[b]\nkey = "{0}"', "same key"),
        (
            '[a]\nkey = "{0}"\nwhere.team = "x"\n[b]\nkey = "{1}"\nwhere.site = "y"',
            "different names",
        ),
    ],
)
def test_api_key_registry_rejects_invalid_keys_file(tmp_path, text, expected_message):
    (path := tmp_path / "keys.toml").write_text(text.format(*API_KEYS.values()))
    with pytest.raises(GatekeeperError, match=expected_message) as error_info:
        ApiKeyRegistry(Settings(keys_file=str(path)))
    assert API_KEYS["admin"] not in str(error_info.value)


def test_warning_about_unfinished_document_omits_tenant_prefix(start_server, tmp_path, keys_file):
    server = start_server("--keys-file", keys_file)
    client = server.create_client("a")
    post_document(client, "faq", "The guest wifi is called Heron.")
    pending_document = PendingDocument("tenant=a/draft", is_file=False, metadata={"tenant": "a"})
    with open_store(tmp_path / "index", Settings()).open_writer() as writer:
        writer.update_pending([pending_document], cleared_ids=[])
    response = client.post("/v1/context", json=WIFI_REQUEST)
    assert "draft" in response.json()["warnings"][0] and "tenant=a" not in response.text

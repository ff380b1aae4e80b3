"""Tenant isolation with tagged directories, front matter, list values and operators."""

from pathlib import Path

import pytest

from gatekeeper import Document, Gatekeeper

from support.server_process import KEYS_TOML, post_document, run_server_process

REQUEST = {"question": "What is the guest wifi called?"}
PLANTED_TEXT = "---\ncustomer: a\nyear: 2030\n---\nThe guest wifi is called Wasp."


def list_names(client, **parameters):
    documents = client.get("/v1/documents", params=parameters).json()["documents"]
    return sorted(Path(document["id"]).name for document in documents)


@pytest.fixture(scope="module")
def server(tmp_path_factory, no_user_settings):
    """Yield a server whose keys filter by `customer`, which `reserved_metadata` does not list."""
    directory = tmp_path_factory.mktemp("customers")
    (directory / "keys.toml").write_text(KEYS_TOML.replace("tenant", "customer"))
    (directory / "a").mkdir()
    (directory / "a/wifi.md").write_text("---\nyear: 2026\n---\nThe guest wifi is called Heron.")
    (directory / "untagged.md").write_text(PLANTED_TEXT)
    keeper = Gatekeeper(directory / "index")
    keeper.add(directory / "a", metadata={"customer": "a"})
    shared = Document("shared", "Visitors park on level two.", metadata={"customer": ["a", "b"]})
    keeper.add([directory / "untagged.md", shared])
    with run_server_process(directory, "--keys-file", "keys.toml") as server:
        assert server.create_client("b").put("/v1/documents/up.md", content=PLANTED_TEXT).is_success
        yield server


def test_tenant_sees_tagged_directory_but_no_front_matter_claim(server):
    client = server.create_client("a")
    assert list_names(client) == ["shared", "wifi.md"]
    assert list_names(client, where='{"year": {"gte": 2000}}') == ["wifi.md"]
    response = client.post("/v1/context", json=REQUEST)
    assert "Heron" in response.text and "Wasp" not in response.text
    assert list_names(server.create_client("b")) == ["shared", "up.md"]


def test_operator_cannot_widen_tenant_filter(server):
    client = server.create_client("a")
    for condition, status in [
        ({"ne": "a"}, 403),
        ({"gt": "a"}, 403),
        ({"gte": ""}, 200),
        ({"ne": "c"}, 200),
        ({"or": "b"}, 400),
    ]:
        response = client.post("/v1/context", json=REQUEST | {"where": {"customer": condition}})
        assert response.status_code == status and "Wasp" not in response.text


def test_tenant_cannot_share_document_or_modify_shared_one(server):
    client = server.create_client("b")
    assert post_document(client, "new", "Text.", customer=["b", "a"]).status_code == 403
    assert post_document(client, "shared", "Visitors park anywhere.").status_code == 403
    assert client.delete("/v1/documents/shared").status_code == 403
    body = {"question": "Where do visitors park?"}
    assert client.post("/v1/context", json=body).json()["passages"][0]["metadata"] == {
        "customer": "b"
    }


def test_add_documents_with_invalid_metadata_names_value(server):
    response = post_document(server.create_client("b"), "new", "Text.", tags=[["nested"]])
    assert response.status_code == 400 and "['nested'] for 'tags'" in response.text

"""`gatekeeper serve PATH`, and the routes that describe a key's documents and rights."""

from urllib.parse import quote

import pytest
from fastapi.testclient import TestClient

from gatekeeper import Document, Gatekeeper, Settings
from gatekeeper.cli.serve import EXAMPLE_QUESTIONS
from gatekeeper.server.app import create_app
from gatekeeper.storage.sqlite.store import SqliteStore

from support.server_process import API_KEYS, wait_until

EXPECTED_ANSWERS = ["7.2", "| K-200 | 24 |", "four hours", "13:41:09"]


def create_client(keeper, key_name=None):
    headers = {"X-Gatekeeper-Key": API_KEYS[key_name]} if key_name else {}
    return TestClient(create_app(keeper), base_url="http://localhost", headers=headers)


def list_names(client, **parameters):
    documents = client.get("/v1/documents", params=parameters).json()["documents"]
    return [document["name"] for document in documents]


def get_answer(client, question):
    return client.post("/v1/ask", json={"question": question}).text


def test_serve_directory_follows_changes_and_hides_default_index(tmp_path, start_server):
    Gatekeeper(tmp_path / "index").add(Document("salaries", "Ada earns 90,000."), embed="later")
    directory = tmp_path / "notes"
    directory.mkdir()
    (directory / "wifi.txt").write_text("The guest wifi is called Heron.")
    (directory / "broken.pdf").write_bytes(b"%PDF-1.7 truncated")
    server = start_server("notes")
    client = server.create_client()
    assert list_names(client) == ["wifi.txt"]
    assert "Heron" in get_answer(client, "What is the guest wifi called?")
    assert list(client.get("/v1/overview").json()["failures"]) == [str(directory / "broken.pdf")]
    response = client.delete(f"/v1/documents/{quote(str(directory / 'wifi.txt'), safe='')}")
    assert response.status_code == 409 and "Delete the file" in response.text

    (directory / "wifi.txt").write_text("The guest wifi is called Osprey.")
    (directory / "office").mkdir()
    (directory / "office" / "parking.txt").write_text("Visitors park on level 3.")
    wait_until(lambda: list_names(client) == ["office/parking.txt", "wifi.txt"])
    assert "Osprey" in get_answer(client, "What is the guest wifi called?")
    assert server.log_path.read_text().count(f"Cannot read {directory / 'broken.pdf'}") == 1

    client.put("/v1/documents/upload.txt", content="Lunch is at noon.").raise_for_status()
    (directory / "office" / "parking.txt").unlink()
    (directory / "broken.pdf").unlink()
    wait_until(lambda: list_names(client) == ["wifi.txt", "upload.txt"])
    assert client.get("/v1/overview").json()["failures"] == {}


def test_serve_missing_path_fails_with_its_name(run_cli):
    result = run_cli("serve", "--port", "0", "no-such-directory")
    assert result.returncode == 1 and "no-such-directory" in result.stderr


@pytest.mark.parametrize(
    ("question", "expected"), list(zip(EXAMPLE_QUESTIONS, EXPECTED_ANSWERS, strict=True))
)
def test_example_question_is_answered_from_its_file(example_keeper, question, expected):
    answer = example_keeper.ask(question)
    assert expected in answer.text and not answer.warnings
    assert answer.citations[0].source.endswith(EXAMPLE_QUESTIONS[question])


def test_overview_of_missing_index_allows_upload_and_creates_nothing(tmp_path):
    client = create_client(Gatekeeper(tmp_path / "new" / "index", create=False))
    overview = client.get("/v1/overview").json()
    assert (overview["document_count"], overview["can_write"]) == (0, True)
    assert not (tmp_path / "new").exists()
    client.put("/v1/documents/a.txt?embed=later", content="Lunch is at noon.").raise_for_status()
    overview = client.get("/v1/overview").json()
    assert (overview["document_count"], overview["missing_vectors"]) == (1, 1)


def test_read_only_index_reports_no_write_access_and_rejects_writes(keeper, monkeypatch):
    keeper.add(Document("a", "Lunch is at noon."), embed="later")
    monkeypatch.setattr(SqliteStore, "is_writable", lambda _: False)  # The superuser always can.
    client = create_client(keeper)
    assert client.get("/v1/overview").json()["can_write"] is False
    for response in (client.put("/v1/documents/b", content="b"), client.delete("/v1/documents/a")):
        assert response.status_code == 403 and "index is read-only" in response.text


def test_overview_of_tenant_omits_other_tenants_state(tmp_path, keys_file):
    keeper = Gatekeeper(tmp_path / "index", settings=Settings(keys_file=str(keys_file)))
    (tmp_path / "broken.pdf").write_bytes(b"%PDF-1.7 truncated")
    expected = create_client(keeper, "a").get("/v1/overview").json()
    keeper.add(
        [tmp_path / "broken.pdf", Document("b", "Text.")], metadata={"tenant": "b"}, embed="later"
    )
    assert create_client(keeper, "a").get("/v1/overview").json() == expected
    assert create_client(keeper, "b").get("/v1/overview").json()["failure_count"] == 1


def test_list_search_matches_all_words_literally_in_name_or_title(keeper):
    titles = {"Cafe\u0301.txt": "Menu", "a*.txt": "", "ab.txt": "Lunch menu"}
    keeper.add([Document(id, "Text.", title) for id, title in titles.items()], embed="later")
    client = create_client(keeper)
    assert list_names(client, search="menu CAFÉ") == ["Cafe\u0301.txt"]
    assert list_names(client, search="a*") == ["a*.txt"]


@pytest.mark.parametrize("key_name", ["admin", "a"])
def test_source_equal_to_an_id_selects_only_that_document(tmp_path, keys_file, key_name):
    keeper = Gatekeeper(tmp_path / "index", settings=Settings(keys_file=str(keys_file)))
    client = create_client(keeper, key_name)
    ids = ["*.txt", "a[1].txt", "a1.txt", "./a1.txt"]
    documents = [{"id": id, "text": f"The wifi password is Heron{ids.index(id)}."} for id in ids]
    client.post("/v1/documents", json={"documents": documents}).raise_for_status()
    for source in ids:
        body = {"question": "What is the wifi password?", "source": source}
        candidates = client.post("/v1/context", json=body).json()["candidates"]
        assert [candidate["source"] for candidate in candidates] == [source]

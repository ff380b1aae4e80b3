"""Two server replicas that share one PostgreSQL and one Valkey."""

from concurrent.futures import ThreadPoolExecutor

import httpx2
import pytest

from support.databases import PASSWORD, run_sql
from support.server_process import post_document, wait_until

WIFI_REQUEST = {"question": "What is the guest wifi called?"}


def fetch_evidence(client, question):
    return client.post("/v1/context", json={"question": question}).json()["text"]


def test_replica_killed_during_write_loses_no_data(start_server, postgres_url, valkey):
    first_server, second_server = (
        start_server(GATEKEEPER_INDEX=postgres_url, GATEKEEPER_CACHE_URL=valkey.url)
        for _ in range(2)
    )
    first_client, second_client = first_server.create_client(), second_server.create_client()
    post_document(first_client, "faq", "The guest wifi is called Heron.")
    post_document(second_client, "halls", "Hall 7 is closed for repairs.")
    assert "Heron" in first_client.post("/v1/context", json=WIFI_REQUEST).json()["text"]
    assert list(second_client.post("/v1/context", json=WIFI_REQUEST).json()["seconds"]) == ["cache"]

    long_text = "".join(f"# Hall {n}\n\nIt holds {n * 3} racks.\n\n" for n in range(2000))
    with ThreadPoolExecutor() as pool:
        pending_write = pool.submit(post_document, first_client, "halls", long_text)
        wait_until(lambda: run_sql(postgres_url, "SELECT 1 FROM gatekeeper.staged LIMIT 1"))
        first_server.process.kill()
        with pytest.raises(httpx2.TransportError):
            pending_write.result()

    assert "Heron" in fetch_evidence(second_client, "What is the name of the guest wifi?")
    evidence_before_retry = fetch_evidence(second_client, "What is in hall 7?")
    assert "closed for repairs" in evidence_before_retry and "racks" not in evidence_before_retry
    assert post_document(second_client, "halls", long_text).json()["updated"] == 1
    assert "21 racks" in fetch_evidence(second_client, "How many racks does hall 7 hold?")
    assert run_sql(postgres_url, "SELECT count(*) FROM gatekeeper.chunks") == [(2001,)]
    assert PASSWORD not in first_server.log_path.read_text() + second_server.log_path.read_text()

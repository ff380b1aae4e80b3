"""The example application, with a real chat model and a real embedder on Ollama."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from gatekeeper import Gatekeeper
from gatekeeper.errors import StoreError

APPLICATION = Path(__file__).parents[1] / "examples/helpdesk/app.py"
REFUND_QUESTION = "When can customers request a refund?"


@pytest.fixture(scope="module")
def index_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("helpdesk")


@pytest.fixture
def run_application(index_directory, ollama_url, ollama_embedder_url):
    """Return a function that asks a tenant's question, and returns the standard output."""
    options = ["--index", index_directory, "--chat-url", ollama_url]
    options += ["--embedder-url", ollama_embedder_url]
    return lambda tenant, question: subprocess.check_output(
        [sys.executable, APPLICATION, tenant, question, *options], encoding="utf-8"
    )


@pytest.mark.parametrize(
    ("tenant", "expected_days", "expected_url"),
    [
        ("acme", "30", "https://help.acme.example/refunds"),
        ("globex", "90", "https://support.globex.example/returns"),
    ],
)
def test_application_cites_url_of_tenants_article(
    run_application, tenant, expected_days, expected_url
):
    output = run_application(tenant, REFUND_QUESTION)
    assert set(re.findall(r"(\d+) days", output)) == {expected_days}
    assert set(re.findall(r"<(https:.*?)>", output)) == {expected_url}


def test_application_hides_other_tenants_article(run_application, index_directory):
    output = run_application("acme", "How long is the warranty on batteries?")
    assert output.startswith("Not found.")
    assert "globex" not in output
    # The index has the server's vectors, which the local embedder cannot search.
    with pytest.raises(StoreError, match="all-minilm"):
        Gatekeeper(index_directory).context(REFUND_QUESTION)

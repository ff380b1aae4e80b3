"""The MCP server's tools and background indexing."""

import asyncio
import json
import os
import re
import sys
import threading

import pytest
from mcp import Client, StdioServerParameters

from gatekeeper import Document, Gatekeeper
from gatekeeper.errors import StoreError
from gatekeeper.integrations.index_loader import BackgroundIndexLoader, SearchScope
from gatekeeper.text.tokens import count_tokens

QUESTION = "Which firmware fixes BGP flaps?"
EVIDENCE = "Firmware 7.2 fixes the BGP flaps that occurred under heavy update load."


def run_mcp_session(arguments, scenario):
    """Await `scenario` with the official client, connected to `gatekeeper mcp *arguments`."""
    command = StdioServerParameters(
        command=sys.executable,
        args=["-m", "gatekeeper", "mcp", *map(str, arguments)],
        env=dict(os.environ),
    )

    async def run_scenario():
        async with Client(command) as client:
            await scenario(client)

    asyncio.run(run_scenario())


async def call_tool(client, tool, *, expect_error=False, **arguments):
    """Call `tool`, check its error flag against `expect_error`, and return its text."""
    result = await client.call_tool(tool, arguments)
    [block] = result.content
    assert result.is_error == expect_error, block.text
    return block.text


def test_mcp_tools_search_list_and_compress(keeper, tmp_path):
    credential_text = "The billing database is at postgres://app:Xk29fjq81LmzP@db.example/billing."
    keeper.add(
        [
            Document("faq", EVIDENCE, "Router FAQ", {"tenant": "a"}),
            Document("billing", credential_text, metadata={"tenant": "b"}),
        ]
    )

    async def scenario(client):
        tools = (await client.list_tools()).tools
        assert [tool.name for tool in tools] == [
            "search",
            "read_document",
            "list_documents",
            "compress",
            "fetch_original",
        ]
        for tool in tools:
            assert tool.annotations.read_only_hint and tool.description
            assert all(schema["description"] for schema in tool.input_schema["properties"].values())

        search_result = await call_tool(
            client, "search", question=QUESTION, where={"tenant": ["a"]}
        )
        assert search_result == f"{keeper.context(QUESTION).text}\n\nSources:\n[1] faq, line 1"
        empty_result = await call_tool(client, "search", question=QUESTION, source="billing")
        assert empty_result.startswith("Not found. No passage reached")
        assert "Raise the budget" in await call_tool(client, "search", question=QUESTION, budget=2)
        masked_result = await call_tool(client, "search", question="Where is the billing database?")
        assert "Xk29fjq81LmzP" not in masked_result
        assert "Warning: 1 credential was masked" in masked_result
        assert "question is empty" in await call_tool(
            client, "search", question=" ", expect_error=True
        )
        assert "filter" in await call_tool(
            client, "search", question=QUESTION, filter={}, expect_error=True
        )

        document_text = await call_tool(client, "read_document", source="faq", location="line 1")
        assert document_text == f"Router FAQ, line 1\n{EVIDENCE}"
        masked_text = await call_tool(client, "read_document", source="billing")
        assert "Xk29fjq81LmzP" not in masked_text and "1 credential was masked" in masked_text
        guess_result = await call_tool(client, "read_document", source="billing", quote="app:Xk2")
        assert guess_result.startswith("Not found.")
        assert "no text with the source 'faq'" in await call_tool(
            client, "read_document", source="faq", where={"tenant": "b"}, expect_error=True
        )

        first_page = await call_tool(client, "list_documents", limit=1)
        assert first_page == "Documents 1-1 of 2. For more, pass offset=1.\nbilling"
        filtered_page = await call_tool(client, "list_documents", containing="router")
        assert filtered_page == "Documents 1-1 of 1.\nfaq\tRouter FAQ"
        assert "No document" in await call_tool(client, "list_documents", where={"tenant": "c"})
        assert "200" in await call_tool(client, "list_documents", limit=201, expect_error=True)

        filler = [f"On day {n} the canteen serves soup and bread." for n in range(20)]
        text = "\n\n".join([*filler[:10], EVIDENCE, *filler[10:]])
        compressed = await call_tool(client, "compress", text=text, question=QUESTION, budget=60)
        assert EVIDENCE in compressed
        assert count_tokens(compressed) <= 60
        text_id = re.search(r"text_id: (\w+)", compressed)[1]
        assert (await call_tool(client, "fetch_original", text_id=text_id)).endswith(text)
        excerpt = await call_tool(client, "fetch_original", text_id=text_id, search="DAY 19")
        assert filler[19] in excerpt and filler[0] not in excerpt
        assert "expired" in await call_tool(
            client, "fetch_original", text_id="m0", expect_error=True
        )
        assert await call_tool(client, "compress", text=EVIDENCE) == EVIDENCE

    run_mcp_session(["--index", tmp_path / "index"], scenario)


def test_mcp_paths_are_indexed_and_restrict_every_tool(keeper, tmp_path):
    for name, text in [("docs", EVIDENCE), ("docs-private", "Firmware 9.9 fixes BGP flaps.")]:
        (tmp_path / name).mkdir()
        (tmp_path / name / "notes.txt").write_text(text)
    keeper.add(tmp_path / "docs-private")
    directory = tmp_path / "later"

    async def scenario(client):
        assert "no file or directory" in await call_tool(
            client, "search", question=QUESTION, expect_error=True
        )
        directory.symlink_to(tmp_path / "docs")
        search_result = await call_tool(client, "search", question=QUESTION)
        assert EVIDENCE in search_result
        assert "9.9" not in search_result
        private_path = str(tmp_path / "docs-private" / "notes.txt")
        assert "No document" in await call_tool(
            client, "search", question=QUESTION, source=private_path
        )
        listing = await call_tool(client, "list_documents")
        assert listing.startswith(f"Documents 1-1 of 1.\n{tmp_path / 'docs' / 'notes.txt'}")

    run_mcp_session([directory, "--index", tmp_path / "index"], scenario)


def test_mcp_server_responds_and_exits_while_indexing(run_cli, tmp_path):
    (tmp_path / "big.log").write_text("".join(f"Link {n} is down.\n" for n in range(500_000)))
    initialize_request = (
        '{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-06-18",'
        '"capabilities":{},"clientInfo":{"name":"test","version":"1"}}}\n'
    )
    result = run_cli("mcp", "big.log", "--index", "index", stdin=initialize_request)
    assert result.returncode == 0
    assert json.loads(result.stdout)["result"]["serverInfo"]["name"] == "gatekeeper"
    assert not Gatekeeper(tmp_path / "index", create=False).documents()


def test_wait_for_scope_times_out_during_slow_indexing(keeper):
    indexing_done = threading.Event()
    loader = BackgroundIndexLoader(
        lambda: indexing_done.wait() and SearchScope(keeper, None), timeout=0.2
    )
    with pytest.raises(StoreError, match="still being indexed"):
        loader.wait_for_scope()
    indexing_done.set()
    assert loader.wait_for_scope().keeper is keeper

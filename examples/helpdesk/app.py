"""A help desk that answers from one tenant's articles, and streams the answer with links.

Start a chat model and an embedder, each in its own terminal, and then ask a question:

    scripts/start-ollama.sh 11435
    scripts/start-ollama.sh 11436 all-minilm
    python examples/helpdesk/app.py acme "When can customers request a refund?"
"""

import argparse
import asyncio
import sys
from pathlib import Path

from gatekeeper import Gatekeeper, GatekeeperError, Settings

ARTICLE_DIRECTORY = Path(__file__).parent / "articles"
TENANTS = ["acme", "globex"]
# The 360M model cites a source only if it is given the first words. A larger one needs no example.
SYSTEM_PROMPT = "You are a help desk. Begin your reply with: According to [1],"


def open_index(index: str, chat_url: str, embedder_url: str) -> Gatekeeper:
    """Open the index, and add each tenant's new and changed articles."""
    settings = Settings.load(
        base_url=chat_url, embedder_url=embedder_url, system_prompt=SYSTEM_PROMPT, answer_tokens=60
    )
    keeper = Gatekeeper(index, settings=settings)
    for tenant in TENANTS:
        # An article's front matter supplies its `url`, but cannot override its `tenant`.
        keeper.add(ARTICLE_DIRECTORY / tenant, metadata={"tenant": tenant})
    return keeper


async def print_answer(keeper: Gatekeeper, tenant: str, question: str) -> None:
    """Print the answer as it streams, with the URL of each article that it cites."""
    async for event in keeper.astream(question, where={"tenant": tenant}):
        if event.type == "text":
            print(event.text, end="", flush=True)
        elif event.type == "citation" and event.citation.in_prompt:  # A model can invent a label.
            print(f" <{event.citation.metadata['url']}>", end="", flush=True)
    print()


def main() -> None:
    """Answer the question on the command line."""
    parser = argparse.ArgumentParser(description="Answer a question from one tenant's articles.")
    parser.add_argument("tenant", choices=TENANTS)
    parser.add_argument("question")
    parser.add_argument("--index", default="index/helpdesk")
    parser.add_argument("--chat-url", default="http://127.0.0.1:11435/v1")
    parser.add_argument("--embedder-url", default="http://127.0.0.1:11436/v1")
    options = parser.parse_args()
    try:
        keeper = open_index(options.index, options.chat_url, options.embedder_url)
        asyncio.run(print_answer(keeper, options.tenant, options.question))
    except GatekeeperError as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()

"""Open and search an index for the retrievers of all frameworks."""

from dataclasses import replace
from pathlib import Path

from gatekeeper.api import Gatekeeper
from gatekeeper.errors import InputError
from gatekeeper.integrations.excerpts import (
    Excerpt,
    build_excerpt,
    fit_context_to_budget,
    mask_if_enabled,
)
from gatekeeper.llm.external_embedder import TextEmbedder
from gatekeeper.results import History
from gatekeeper.scoring.reranker import Reranker
from gatekeeper.settings import Settings
from gatekeeper.storage.records import MetadataFilter, hash_strings

IndexArgument = Gatekeeper | str | Path | None
"""An open index, the location of an existing one, or None for the index in the settings."""


def open_index(
    index: IndexArgument,
    settings: Settings | None,
    embedder: TextEmbedder | None,
    reranker: Reranker | None,
) -> Gatekeeper:
    """Return `index` as a `Gatekeeper`, without creating a missing index.

    Raises:
        InputError: `index` is already a `Gatekeeper`, which the other arguments cannot change.
    """
    if not isinstance(index, Gatekeeper):
        return Gatekeeper(
            index, settings=settings, embedder=embedder, reranker=reranker, create=False
        )
    for name, value in {"settings": settings, "embedder": embedder, "reranker": reranker}.items():
        if value is not None:
            raise InputError(
                f"index is an open Gatekeeper. Pass {name} to its constructor instead."
            )
    return index


def search_excerpts(
    keeper: Gatekeeper,
    question: str,
    *,
    budget: int | None,
    source: str | None,
    where: MetadataFilter | None,
    history: History | None,
) -> list[Excerpt]:
    """Return an excerpt for each passage of `Gatekeeper.context`, best first.

    Its metadata also has the document's metadata, id (`source`) and `title`.
    """
    context = fit_context_to_budget(
        lambda max_tokens: keeper.context(
            question, budget=max_tokens, source=source, where=where, history=history
        ),
        budget,
        keeper.settings,
    )
    excerpts = []
    for passage in context.passages:
        excerpt = build_excerpt([passage], context, keeper.settings)
        metadata = {
            **passage.metadata,
            "source": passage.source,
            "title": mask_if_enabled(passage.title, keeper.settings),
            **excerpt.metadata,
        }
        excerpts.append(replace(excerpt, metadata=metadata))
    return excerpts


def build_excerpt_id(excerpt: Excerpt) -> str:
    """Return an id for a result of `search_excerpts`, for frameworks that deduplicate by id."""
    metadata = excerpt.metadata
    return hash_strings(metadata["source"], metadata["gatekeeper_location"], excerpt.text).hex()

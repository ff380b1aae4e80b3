"""Return the gate's evidence as separate texts, for frameworks that build the prompt themselves."""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import PurePath
from typing import Any

from gatekeeper.chunking.document import Document
from gatekeeper.in_memory import assign_unique_ids, gate
from gatekeeper.llm.endpoint import should_mask_context
from gatekeeper.llm.external_embedder import TextEmbedder
from gatekeeper.results import Context, History, Passage
from gatekeeper.scoring.reranker import Reranker
from gatekeeper.settings import Settings
from gatekeeper.text.masking import Masker
from gatekeeper.text.tokens import count_tokens

_logger = logging.getLogger(__name__)

_PASSAGE_SEPARATOR = "\n\n"
_MAX_LISTED_LOCATIONS = 5
_TITLE_KEYS = ("title", "document_title")
_PATH_KEYS = ("file_name", "file_path", "source")


@dataclass(frozen=True)
class Excerpt:
    """The evidence selected from one text.

    Attributes:
        text: The evidence, as it would appear in the prompt.
        score: The score of its best passage.
        metadata: Metadata to add. The keys start with `gatekeeper_`, so that they overwrite none
            of the caller's.
    """

    text: str
    score: float
    metadata: dict[str, Any]


def select_excerpts(
    question: str,
    texts: Sequence[tuple[str, Mapping[str, Any]]],
    *,
    budget: int | None,
    history: History | None,
    settings: Settings | None,
    embedder: TextEmbedder | None,
    reranker: Reranker | None,
) -> dict[int, Excerpt]:
    """Run the gate on a framework's texts.

    Args:
        question: The question to find evidence for.
        texts: Pairs of a text and its metadata, from which a title is taken.
        budget: The maximum tokens of all excerpts together, or None for `settings.budget`.
        history: Earlier chat messages, used to resolve a follow-up question.
        settings: The settings, or None to load the defaults.
        embedder: Replaces the local embedders.
        reranker: Replaces the cross-encoders.

    Returns:
        An excerpt for each text that has evidence, keyed by its index in `texts`, best first.
    """
    if not texts:
        return {}
    settings = settings or Settings.load()
    documents, indices_by_id = assign_unique_ids(
        Document("-", text, _get_title(metadata)) for text, metadata in texts
    )
    run_gate = partial(
        gate, history=history, settings=settings, embedder=embedder, reranker=reranker
    )
    context = fit_context_to_budget(
        lambda max_tokens: run_gate(question, documents, budget=max_tokens), budget, settings
    )
    passages_by_index: dict[int, list[Passage]] = {}
    for passage in context.passages:
        passages_by_index.setdefault(indices_by_id[passage.source], []).append(passage)
    return {
        index: build_excerpt(passages, context, settings)
        for index, passages in passages_by_index.items()
    }


def fit_context_to_budget(
    build_context: Callable[[int | None], Context], budget: int | None, settings: Settings
) -> Context:
    """Build a context whose passages fit the budget as standalone texts, and log its warnings.

    Args:
        build_context: Builds a context for a token budget. It may be called several times.
        budget: The maximum tokens of the joined passages, or None for `settings.budget`.
        settings: Supplies the default budget.

    Returns:
        The first context that fits.
    """
    budget = settings.budget if budget is None else budget
    context = build_context(budget)
    # A prompt contains a table's header once, but each standalone passage repeats it.
    while budget and (token_count := count_tokens(_join_passages(context.passages))) > budget:
        context = build_context(max(1, context.tokens * budget // token_count))
    for warning in context.warnings:
        _logger.warning("%s", warning)
    if context.reason:
        _logger.info("Not found. %s", context.reason)
    return context


def build_excerpt(passages: Sequence[Passage], context: Context, settings: Settings) -> Excerpt:
    """Combine the passages of one text into an excerpt.

    Args:
        passages: One or more passages, best first.
        context: The context that contains them, which supplies the warnings.
        settings: Determines whether credentials in the locations are masked.

    Returns:
        The excerpt, with its score, facts, locations, offsets and warnings as metadata.
    """
    score = float(passages[0].score)
    # `facts` is not masked, so a fact with a masked credential is not in `shown` and is omitted.
    facts = [fact for passage in passages for fact in passage.facts if fact in passage.shown]
    locations = "; ".join(map(format_locations, passages))
    starts = [quote.start for passage in passages for quote in passage.quotes]
    ends = [quote.end for passage in passages for quote in passage.quotes]
    metadata = {
        "gatekeeper_score": score,
        "gatekeeper_facts": facts,
        "gatekeeper_location": mask_if_enabled(locations, settings),
        "gatekeeper_start": min((start for start in starts if start is not None), default=None),
        "gatekeeper_end": max((end for end in ends if end is not None), default=None),
        "gatekeeper_warnings": list(context.warnings),
    }
    return Excerpt(_join_passages(passages), score, metadata)


def format_locations(passage: Passage) -> str:
    """List the locations of the quotes in `passage`.

    Returns the passage's location instead if it is shown in full or has too many locations.
    """
    locations = dict.fromkeys(quote.location for quote in passage.quotes)
    use_range = len(locations) > _MAX_LISTED_LOCATIONS or passage.text in passage.shown
    return passage.location if use_range else "; ".join(locations)


def mask_if_enabled(text: str, settings: Settings) -> str:
    """Mask credentials in `text`, such as a title or location, if `settings` masks the evidence."""
    return Masker().mask_text(text) if should_mask_context(settings) else text


def _join_passages(passages: Sequence[Passage]) -> str:
    return _PASSAGE_SEPARATOR.join(passage.shown for passage in passages)


def _get_title(metadata: Mapping[str, Any]) -> str:
    for key in (*_TITLE_KEYS, *_PATH_KEYS):
        if isinstance(value := metadata.get(key), str | PurePath) and str(value).strip():
            return str(value) if key in _TITLE_KEYS else PurePath(value).name
    return ""

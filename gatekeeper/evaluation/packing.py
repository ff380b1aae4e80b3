"""Pack whole passages into the context of a baseline method."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from gatekeeper.chunking.chunk import Chunk
from gatekeeper.text.tokens import count_tokens

_MAX_NAME_CHARS = 80


class BaselinePassage(NamedTuple):
    """A chunk, document or RAPTOR summary in a baseline's context."""

    caption: str
    text: str
    source: str = ""
    """A chunk's document ID; otherwise empty."""
    position: int = 0
    """A chunk's position in its document."""


def chunk_to_passage(chunk: Chunk) -> BaselinePassage:
    """Convert `chunk`, including the title, heading and table header that the pipeline shows."""
    names = dict.fromkeys((chunk.document_name, *chunk.headings[-1:]))
    caption = " > ".join(" ".join(name.split())[:_MAX_NAME_CHARS] for name in names)
    text = "\n".join(filter(None, (chunk.opening_lead, chunk.text)))
    return BaselinePassage(caption, text, chunk.source, chunk.position)


def format_passages(passages: Iterable[BaselinePassage]) -> str:
    """Join `passages`, each under a citation number and its caption."""
    return "\n\n".join(
        f"[{number}] {passage.caption}\n{passage.text}"
        for number, passage in enumerate(passages, start=1)
    )


def pack_passages(
    passages: Sequence[BaselinePassage],
    budget: int | None,
    sort_key: Callable[[BaselinePassage], tuple[int, int]] | None = None,
) -> str:
    """Greedily select the passages that fit a budget, skipping any that is too long.

    Args:
        passages: The candidates, best first.
        budget: The maximum token count of the result; None for no limit.
        sort_key: Determines the output order; None keeps the order of `passages`.

    Returns:
        The formatted passages.
    """
    selected, used_tokens = [], 0
    for passage in passages:
        token_count = count_tokens(format_passages([passage]) + "\n\n")
        if budget is None or used_tokens + token_count <= budget:
            selected.append(passage)
            used_tokens += token_count
    # Token counts are not additive: recount the joined text and shrink it until it fits `budget`.
    while True:
        text = format_passages(sorted(selected, key=sort_key) if sort_key else selected)
        if budget is None or count_tokens(text) <= budget:
            return text
        selected.pop()

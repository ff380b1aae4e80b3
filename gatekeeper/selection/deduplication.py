"""Detect facts that repeat an already selected fact."""

from gatekeeper.chunking.chunk import Chunk

FactKey = tuple[object, ...]


def build_fact_key(chunk: Chunk, sentence_index: int) -> FactKey:
    """Return a key that two facts share only if they state the same thing in the same section.

    Only whitespace is normalized, since case, a sign or a symbol can change the meaning. Passages
    that a caller gave as bare strings count as one source.
    """
    lines = [
        chunk.sentences[sentence_index].lead,
        *map(chunk.get_sentence_text, chunk.fact_ranges[sentence_index]),
    ]
    source = chunk.title if chunk.is_anonymous else chunk.source
    return source, chunk.headings, " ".join(" ".join(lines).split())

"""Split blocks into sentences and pack the sentences into chunks."""

import io
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

from gatekeeper.chunking.blocks import Block, parse_text_blocks
from gatekeeper.chunking.chunk import Chunk, Sentence
from gatekeeper.chunking.document import Document
from gatekeeper.chunking.markdown import has_markdown_body, parse_markdown_blocks
from gatekeeper.chunking.masking import attach_credential_labels
from gatekeeper.text.discourse import is_exception, is_subject_in_title, starts_with_anaphor
from gatekeeper.text.languages import ENGLISH, detect_language, is_non_latin
from gatekeeper.text.sentences import Span, find_sentence_spans, split_span_by_tokens
from gatekeeper.text.tokens import count_tokens

_MAX_GAP_CHARS = 400
_MAX_ANTECEDENT_TOKENS = 80
_MAX_CLAUSE_TOKENS = 80
_MAX_ROW_TOKENS = 20_000
_MAX_CONTINUATIONS = 4
# A key or token is recognized and masked more reliably in one piece.
_OPAQUE_VALUE = re.compile(r"[\w+/-]{32}", re.ASCII)
MAX_LABEL_CHARS = 300
"""Every chunk repeats its title and headings, so each is truncated to this length."""


@dataclass
class ChunkingState:
    """How much of a document has been chunked.

    Attributes:
        position: The `position` of the next chunk.
        offset: The character offset that follows the last sentence.
    """

    position: int = 0
    offset: int = 0


class _Segment(NamedTuple):
    """A sentence or record that has not been assigned to a chunk yet."""

    text: str
    tokens: int
    gap: str
    line: int
    block: Block
    starts_paragraph: bool
    start: int
    antecedent: str = ""
    is_exception: bool = False

    @property
    def tokens_with_gap(self) -> int:
        """The token count, including an estimate for the preceding separator."""
        return self.tokens + (count_tokens(self.gap) if len(self.gap) > 3 else "\n" in self.gap)


def chunk_document(document: Document, chunk_tokens: int = 200) -> Iterator[Chunk]:
    """Yield the chunks of `document`, each of about `chunk_tokens` tokens."""
    return chunk_blocks(_parse_document(document), document.id, document.title, chunk_tokens)


def _parse_document(document: Document, *, is_verbatim: bool = False) -> Iterator[Block]:
    lines = io.StringIO(document.text, newline="\n")
    is_markdown = not is_verbatim and has_markdown_body(lines)
    lines.seek(0)
    return parse_markdown_blocks(lines) if is_markdown else parse_text_blocks(lines)


def chunk_blocks(
    blocks: Iterable[Block],
    source: str,
    title: str,
    chunk_tokens: int,
    state: ChunkingState | None = None,
) -> Iterator[Chunk]:
    """Pack `blocks` into chunks, lazily.

    Args:
        blocks: The blocks of one document.
        source: The document id.
        title: The document title.
        chunk_tokens: The target chunk size. A sentence is split only if it exceeds twice this size,
            and a table row only if it also exceeds `_MAX_ROW_TOKENS`.
        state: Continues the positions and offsets of an earlier call for the same document.

    Yields:
        The chunks in document order.
    """
    title, blocks = title[:MAX_LABEL_CHARS], _mark_sections(blocks)
    state = state or ChunkingState()
    segments = _annotate_dependencies(_split_blocks(blocks, 2 * chunk_tokens, state), title)
    groups = enumerate(_group_segments(segments, chunk_tokens), state.position)
    chunks = (_build_chunk(group, source, title, position) for position, group in groups)
    for chunk in attach_credential_labels(label_languages(chunks)):
        state.position = chunk.position + 1
        yield chunk


def label_languages(chunks: Iterable[Chunk]) -> Iterator[Chunk]:
    """Set `Chunk.english` on the consecutive `chunks` of one document.

    A few chunks without prose, such as a table, continue the preceding Latin-script language.
    """
    continuation_count = 0
    for chunk in chunks:
        if language := detect_language(chunk.text):
            is_english = language == ENGLISH
            continuation_count = 0 if is_english or is_non_latin(chunk.text) else _MAX_CONTINUATIONS
        else:
            is_english = continuation_count <= 0
            continuation_count -= 1
        yield chunk if chunk.english == is_english else replace(chunk, english=is_english)


def build_single_chunk(document: Document, chunk_tokens: int, *, is_verbatim: bool = True) -> Chunk:
    """Return all of `document`, which must contain a word, as one chunk of any size.

    Sentences of more than twice `chunk_tokens` tokens are split, as in `chunk_blocks`. If
    `is_verbatim` is false, front matter and embedded data are omitted, as in `chunk_document`.
    """
    blocks = _parse_document(document, is_verbatim=is_verbatim)
    title, state = document.title[:MAX_LABEL_CHARS], ChunkingState()
    segments = _annotate_dependencies(_split_blocks(blocks, 2 * chunk_tokens, state), title)
    return next(label_languages([_build_chunk(list(segments), document.id, title, 0)]))


def _mark_sections(blocks: Iterable[Block]) -> Iterator[Block]:
    """Insert a heading where a section, such as the next sheet, starts without one."""
    previous: Block | None = None
    for block in blocks:
        starts_section = previous and block.headings and block.headings != previous.headings
        if starts_section and block.kind != "heading":
            yield block._replace(kind="heading", text=block.headings[-1], gap="\n\n", lead="")
        yield block
        previous = block


def _split_blocks(
    blocks: Iterable[Block], max_tokens: int, state: ChunkingState
) -> Iterator[_Segment]:
    """Yield the sentences and records of `blocks`, splitting those over `max_tokens`."""
    for block in blocks:
        text, line, previous_end, gap = block.text, block.line, 0, block.gap
        state.offset += block.skipped_chars + (block.removed_chars or 0)
        spans = find_sentence_spans(text) if block.kind == "prose" else [(0, len(text))]
        # Plain text blocks have no location, and their rows are only detected heuristically.
        is_row = block.kind == "record" and block.location and "|" in text
        token_limit = max(max_tokens, _MAX_ROW_TOKENS) if is_row else max_tokens
        for span in spans:
            for start, end, token_count in _split_span(block, span, token_limit):
                line += text.count("\n", previous_end, start)
                starts_paragraph = previous_end == 0 and (gap.count("\n") > 1 or not block.lead)
                gap += text[previous_end:start]
                # The text extracted from a file format starts at its first sentence.
                offset = 0 if block.location and not state.offset else state.offset + len(gap)
                state.offset = offset + end - start
                yield _Segment(
                    text[start:end], token_count, gap, line, block, starts_paragraph, offset
                )
                line += text.count("\n", start, end)
                previous_end, gap = end, ""


def _split_span(block: Block, span: Span, max_tokens: int) -> Iterator[tuple[int, int, int]]:
    """Split like `split_span_by_tokens`, but run-on prose into sentence-sized clauses.

    Prose is run-on if it exceeds `max_tokens` or has no spaces. A fact is a whole span, so a long
    one would be diluted and exceed a small budget.
    """
    parts = list(split_span_by_tokens(block.text, span, max_tokens))
    is_run_on = len(parts) > 1 or " " not in block.text[span[0] : span[1]].strip()
    for start, end, token_count in parts:
        if block.kind == "prose" and is_run_on and not _OPAQUE_VALUE.search(block.text, start, end):
            yield from split_span_by_tokens(block.text, (start, end), _MAX_CLAUSE_TOKENS)
        else:
            yield start, end, token_count


def _annotate_dependencies(segments: Iterable[_Segment], title: str) -> Iterator[_Segment]:
    """Mark exceptions, and attach the antecedent to sentences that start with an anaphor."""
    antecedent: _Segment | None = None
    for segment in segments:
        if segment.block.kind != "prose":
            antecedent = None
        elif antecedent is None:
            antecedent = segment
        else:
            if is_exception(segment.text, starts_paragraph=segment.starts_paragraph):
                segment = segment._replace(is_exception=True)
            if not starts_with_anaphor(segment.text):
                antecedent = segment
            elif antecedent.tokens <= _MAX_ANTECEDENT_TOKENS and not is_subject_in_title(
                antecedent.text, title
            ):
                segment = segment._replace(antecedent=antecedent.text)
        yield segment


def _group_segments(segments: Iterable[_Segment], chunk_tokens: int) -> Iterator[list[_Segment]]:
    """Yield the segments of each chunk, preferring boundaries between paragraphs."""
    group: list[_Segment] = []
    group_tokens = 0
    paragraph_start = tokens_before_paragraph = 0
    for segment in segments:
        segment_tokens = segment.tokens_with_gap
        # An exception stays with its rule.
        token_limit = chunk_tokens * (1.5 if segment.is_exception else 1)
        is_full = group_tokens + segment_tokens > token_limit
        # A heading stays with the text under it.
        has_body = bool(group) and (
            group[-1].block.kind != "heading" or group_tokens > chunk_tokens
        )
        forces_boundary = len(segment.gap) > _MAX_GAP_CHARS or (
            has_body
            and (
                segment.block.kind == "heading"
                or segment.block.headings != group[-1].block.headings
            )
        )
        forces_boundary |= has_body and _ends_stanza(group[0], segment)
        if has_body and is_full and not forces_boundary and not segment.starts_paragraph:
            # Move the whole paragraph to the next chunk if this one stays at least half full.
            paragraph_tokens = group_tokens - tokens_before_paragraph
            if (
                tokens_before_paragraph >= chunk_tokens / 2
                and paragraph_tokens + segment_tokens <= chunk_tokens
            ):
                yield group[:paragraph_start]
                group, group_tokens, is_full = group[paragraph_start:], paragraph_tokens, False
                tokens_before_paragraph = 0
        if group and (forces_boundary or (has_body and is_full)):
            yield group
            group, group_tokens, tokens_before_paragraph = [], 0, 0
        if segment.starts_paragraph and has_body:
            paragraph_start, tokens_before_paragraph = len(group), group_tokens
        group.append(segment)
        group_tokens += segment_tokens
    if group:
        yield group


def _ends_stanza(first_segment: _Segment, segment: _Segment) -> bool:
    """Return whether `segment` is outside the stanza that contains `first_segment`.

    A chunk that starts inside a stanza has that stanza as its subject, so it must end with it.
    """
    stanza_header = first_segment.block.lead.partition("\n")[0]
    is_list_or_table = stanza_header.rstrip("*").endswith((":", "：")) or "|" in stanza_header
    return bool(stanza_header) and not is_list_or_table and not segment.block.lead


def _build_chunk(segments: list[_Segment], source: str, title: str, position: int) -> Chunk:
    pieces: list[str] = []
    sentences = []
    end = 0
    for segment in segments:
        gap = segment.gap if pieces else ""
        pieces += (gap, segment.text)
        start = end + len(gap)
        end = start + len(segment.text)
        is_heading = segment.block.kind == "heading"
        lead = "\n".join(filter(None, (segment.block.lead, segment.antecedent)))
        sentences.append(
            Sentence(
                start,
                end,
                segment.tokens,
                lead,
                is_heading,
                segment.is_exception,
                segment.block.location,
            )
        )
    text = "".join(pieces)
    first_body_segment = next(
        (segment for segment in segments if segment.block.kind != "heading"), segments[-1]
    )
    is_verbatim = all(segment.block.removed_chars is None for segment in segments)
    return Chunk(
        source=source,
        title=title,
        headings=tuple(heading[:MAX_LABEL_CHARS] for heading in first_body_segment.block.headings),
        text=text,
        sentences=tuple(sentences),
        tokens=count_tokens(text),
        first_line=segments[0].line,
        english=True,
        position=position,
        gap=segments[0].gap if len(segments[0].gap) <= _MAX_GAP_CHARS else None,
        open_fence=segments[0].block.open_fence,
        start=segments[0].start if is_verbatim else None,
    )

"""Read a slice of an indexed document: a section, or the text around a citation."""

import re
from dataclasses import dataclass, replace

from gatekeeper.chunking.document import require_text
from gatekeeper.errors import InputError
from gatekeeper.retrieval.reading.anchors import (
    Anchor,
    Position,
    find_location,
    find_offsets,
    find_quote,
    get_anchor_text,
)
from gatekeeper.retrieval.reading.result import DocumentSlice
from gatekeeper.retrieval.reading.sections import build_outline, list_sections, match_sections
from gatekeeper.retrieval.reading.sources import StoredSource, open_source
from gatekeeper.retrieval.reading.window import TextWindow
from gatekeeper.storage.base import Store
from gatekeeper.storage.freshness import build_staleness_warnings
from gatekeeper.storage.records import DocumentFilter
from gatekeeper.text.masking import Masker
from gatekeeper.text.tokens import count_tokens

_MIN_BUDGET = 32
_MAX_LABEL_CHARS = 2000
_CURSOR = re.compile(r"(from|to):(\d{1,12}):(\d{1,12}):(-?\d{1,12})")


@dataclass(frozen=True)
class ReadRequest:
    """The arguments of `Gatekeeper.read_document` that select the text.

    Raises:
        InputError: A value is invalid, or `heading` is combined with a citation.
    """

    source: str
    heading: str | None
    quote: str | None
    location: str | None
    start: int | None
    end: int | None
    cursor: str | None
    budget: int
    mask: bool

    def __post_init__(self) -> None:
        require_text(self.source, "source")
        for name in ("heading", "quote", "location", "cursor"):
            if (text := getattr(self, name)) is not None:
                require_text(text, name)
                if name != "quote" and len(text) > _MAX_LABEL_CHARS:
                    raise InputError(
                        f"{name} has {len(text):,} characters, and the limit is "
                        f"{_MAX_LABEL_CHARS:,}. Shorten it."
                    )
        for name, minimum in (("start", 0), ("end", self.start or 0), ("budget", _MIN_BUDGET)):
            value = getattr(self, name)
            is_omitted = value is None and name != "budget"
            if not is_omitted and (type(value) is not int or value < minimum):
                raise InputError(f"{name} must be an integer of at least {minimum}, not {value!r}.")
        if self.end is not None and self.start is None:
            raise InputError(f"end is {self.end}, but start is missing. Pass both.")
        if self.heading and self.has_citation:
            raise InputError("heading cannot be combined with quote, location or start.")

    @property
    def has_citation(self) -> bool:
        """Whether the request names text to read around."""
        return bool(self.quote or self.location) or self.start is not None

    def mask_text(self, text: str) -> str:
        """Return `text`, with credentials masked if `mask` is true."""
        return Masker().mask_text(text) if self.mask else text


def read_slice(
    store: Store, request: ReadRequest, document_filter: DocumentFilter, *, check_files: bool
) -> DocumentSlice:
    """Implement `Gatekeeper.read_document`. Call it inside a snapshot of `store`."""
    source = open_source(store, request.source, document_filter)
    record = source.record
    state = store.attachment.get_file_state(record) if check_files else "current"
    result = DocumentSlice(
        source=source[0].source,
        title=request.mask_text(source[0].document_name),
        metadata=dict(store.get_metadata([record.id])[record.id]),
        warnings=list(build_staleness_warnings({record: state})),
    )
    if state in ("changed", "missing"):
        return replace(result, reason=result.warnings[0], warnings=result.warnings[1:])

    scope = range(len(source))
    if heading := request.heading:
        sections = list_sections(source, request.mask_text)
        if not (matches := match_sections(sections, heading)):
            outline = build_outline(sections, heading, request.budget)
            reason = f"None of the document's {len(sections):,} headings matches {heading!r}."
            return replace(result, reason=reason, outline=outline)
        scope = matches[0].chunk_indexes
        if len(matches) > 1:
            outline = build_outline(matches[1:], heading, request.budget // 4)
            warning = (
                f"{len(matches):,} sections match {heading!r}, and this is the first. For another, "
                "pass its full heading or its location."
            )
            result = replace(result, outline=outline, warnings=[*result.warnings, warning])

    anchor: Anchor | None = Anchor(Position(scope.start))
    backward, forward = False, True
    if request.cursor:
        position, forward = _parse_cursor(request.cursor, source, scope)
        anchor, backward = Anchor(position), not forward
    elif request.has_citation:
        anchor, backward = _find_citation(source, request), True
    if anchor is None:
        name = "quote" if request.quote else "location" if request.location else "start"
        value = repr(getattr(request, name))[:_MAX_LABEL_CHARS]
        return replace(result, reason=f"No text of the document matches {name} {value}.")
    window = TextWindow(source, scope, anchor.start.chunk_index, request.budget, mask=request.mask)
    if request.cursor:
        span = (window.get_offset(anchor.start),) * 2
    else:
        span = window.get_span(anchor) if request.has_citation else (window.start,) * 2
    start, end = window.fit_slice(span, backward=backward, forward=forward)
    if anchor.end:
        result = replace(result, span_start=span[0] - start, span_end=min(span[1], end) - start)
    return _add_text(result, window, start, end, request)


def _find_citation(source: StoredSource, request: ReadRequest) -> Anchor | None:
    """Prefer the offsets, unless the document has changed so that `quote` is no longer there."""
    anchor = None if request.start is None else find_offsets(source, request.start, request.end)
    if anchor and not request.mask and get_anchor_text(source, anchor) == request.quote:
        return anchor
    if not anchor and request.location:
        anchor = find_location(source, request.location)
    if not request.quote:
        return anchor
    origin = anchor.start if anchor else Position(0)
    return find_quote(source, request.quote, origin, mask=request.mask)


def _add_text(
    result: DocumentSlice, window: TextWindow, start: int, end: int, request: ReadRequest
) -> DocumentSlice:
    """Return `result` with the text of `window` from `start` to `end`, and what describes it."""
    chunk, first_index = window.chunk, window.get_sentence_index(start)
    text, lead = chunk.text[start:end], window.get_lead(start)
    is_verbatim = text and chunk.text == window.region.chunk.text
    offsets = window.region.find_document_offsets(start, end) if is_verbatim else (None, None)
    secrets = window.secrets[first_index : window.get_sentence_index(end - 1) + 1]
    return replace(
        result,
        text=text,
        lead=lead,
        tokens=count_tokens(lead) + count_tokens(text),
        headings=list(map(request.mask_text, window.region.get_headings(first_index))),
        location=request.mask_text(chunk.locate_span(start, start + len(text.rstrip()))),
        start=offsets[0],
        end=offsets[1],
        previous_cursor=_format_cursor("to", window.get_position(start)),
        next_cursor=_format_cursor("from", window.get_position(end)),
        warnings=[*result.warnings, *Masker(set[str]().union(*secrets)).build_warnings("the text")],
    )


def _format_cursor(direction: str, position: Position | None) -> str | None:
    return ":".join(map(str, (direction, *position))) if position else None


def _parse_cursor(cursor: str, source: StoredSource, scope: range) -> tuple[Position, bool]:
    """Return the position in `cursor`, and whether to read forward from it."""
    if match := _CURSOR.fullmatch(cursor):
        position = Position(*map(int, match.groups()[1:]))
        if position.chunk_index in scope and position.sentence_index < len(
            source[position.chunk_index].sentences
        ):
            return position, match[1] == "from"
    raise InputError(
        f"cursor {cursor!r} is invalid for this source and heading. Copy it from the previous "
        "result, or omit it."
    )

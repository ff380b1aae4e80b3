"""Finds the citations in an answer while it is streamed."""

import re

from gatekeeper.generation.citations import find_citations, find_open_code_offset
from gatekeeper.results import Citation, Context

_MARKER_END = re.compile(r"[\]】]")
# The next two characters tell the citation in "fixed in May[1]." from the code "items[1] = 2".
_POSSIBLE_SUBSCRIPT = re.compile(r"[A-Za-z_]\w*(?:\[[^\[\]\n]*\])+.?\Z", re.ASCII)
_MAX_SUBSCRIPT_CHARS = 120


class CitationTracker:
    """Resolves each citation marker of one answer once, from the text received so far."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._text = ""
        self._scanned_offset = self._decidable_offset = 0
        self._reported_citations: list[Citation] = []

    def add_text(self, delta: str) -> bool:
        """Append `delta`, and return whether `resolve_markers` may find a new citation."""
        text = self._text = self._text + delta
        if not _MARKER_END.search(text, self._scanned_offset):
            return False
        subscript = _POSSIBLE_SUBSCRIPT.search(text, max(0, len(text) - _MAX_SUBSCRIPT_CHARS))
        offset = subscript.start() if subscript else len(text)
        offset = min(offset, find_open_code_offset(text))
        self._decidable_offset = offset
        return bool(_MARKER_END.search(text, self._scanned_offset, offset))

    def resolve_markers(self) -> list[Citation]:
        """Return the unreported citations of the markers that `add_text` found to be complete."""
        marker_ends = range(self._scanned_offset + 1, self._decidable_offset + 1)
        self._scanned_offset = self._decidable_offset
        citations = find_citations(self._text, self._context, marker_ends=marker_ends)
        new_citations = [item for item in citations if item not in self._reported_citations]
        self._reported_citations += new_citations
        return new_citations

    def resolve_remaining_markers(self) -> list[Citation]:
        """End the text, and return the unreported citations of the markers that were undecided."""
        self._decidable_offset = len(self._text)
        return self.resolve_markers()

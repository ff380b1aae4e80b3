"""The result of `Gatekeeper.read_document`."""

from dataclasses import dataclass, field
from typing import Any

from gatekeeper.results import GAP_MARKER

DEFAULT_READ_BUDGET = 1000


@dataclass(frozen=True)
class OutlineEntry:
    """One section of a document."""

    heading: str
    """Its heading, after those that enclose it: "Linux > Setup"."""
    location: str

    def __str__(self) -> str:
        return f"{self.heading} ({self.location})"


@dataclass(frozen=True)
class DocumentSlice:
    """Consecutive text of an indexed document. If `reason` is set, `text` is empty."""

    source: str
    title: str
    metadata: dict[str, Any]
    text: str = ""
    lead: str = ""
    """The earlier lines that the start of `text` needs as context, such as a table header."""
    tokens: int = 0
    """The token count of `lead` and `text`."""
    headings: list[str] = field(default_factory=list)
    """The headings that enclose the start of `text`, outermost first."""
    location: str = ""
    start: int | None = None
    """The character offset of `text` in the document; None if it is unknown."""
    end: int | None = None
    span_start: int | None = None
    """The offset in `text` of the requested quote or offsets; None if there are none."""
    span_end: int | None = None
    previous_cursor: str | None = None
    """The `cursor` for the text before; None at the start of the section or document."""
    next_cursor: str | None = None
    """The `cursor` for the text after; None at the end of the section or document."""
    reason: str = ""
    """Why the requested text was not found, if it was not."""
    outline: list[OutlineEntry] = field(default_factory=list)
    """The most similar headings if none matches, or the other matches if several do."""
    warnings: list[str] = field(default_factory=list)

    def format_caption(self) -> str:
        """Return the title, the headings and the location, as one line."""
        return f"{' > '.join(dict.fromkeys([self.title, *self.headings]))}, {self.location}"

    def format_text(self) -> str:
        """Return `text`, below any `lead` and a gap marker."""
        return (f"{self.lead}\n{GAP_MARKER}\n" if self.lead else "") + self.text.rstrip()

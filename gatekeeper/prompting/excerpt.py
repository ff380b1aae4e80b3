"""Render the chosen sentences of a region as text, with a marker at every gap."""

import re
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise, takewhile

from gatekeeper.chunking.blocks import update_open_fence
from gatekeeper.chunking.chunk import Chunk
from gatekeeper.chunking.masking import MaskedChunk
from gatekeeper.chunking.region import Region, join_chunks
from gatekeeper.results import GAP_MARKER, Quote
from gatekeeper.text.masking import Masker
from gatekeeper.text.terms import strip_markup

MAX_NAME_CHARS = 80
# A model server would parse these chat template tokens as the end of the user's turn, which would
# let a document escape the evidence block.
_TURN_MARKER_PATTERN = re.compile(r"<(?=\|\w+\|>|/s>|(?:start|end)_of_turn>)|\[(?=/?INST\])")


@dataclass(frozen=True)
class Excerpt:
    """Sentences of one region that are shown under one citation label."""

    region: Region
    indexes: tuple[int, ...]
    """The sentences, in ascending order."""
    caption_headings: tuple[str, ...]
    """The unmasked headings that the label shows. Other headings are shown in the body."""
    masked: MaskedChunk | None = None
    """Rendered instead of the region's text if the prompt may be sent to another machine."""

    @property
    def members(self) -> range:
        """The indexes of the region's chunks from the first shown sentence to the last."""
        member_indexes = self.region.member_indexes
        return range(member_indexes[self.indexes[0]], member_indexes[self.indexes[-1]] + 1)

    @cached_property
    def chunk(self) -> Chunk:
        """The concatenation of `members`."""
        return join_chunks(self.region.members[self.members.start : self.members.stop])

    @property
    def secrets(self) -> set[str]:
        """The credentials that are masked in the rendered text."""
        if not self.masked:
            return set()
        masker = Masker({secret for index in self.indexes for secret in self.masked.secrets[index]})
        for heading in {
            heading for run in self.runs for heading in self.region.get_headings(run.start)
        }:
            masker.mask_text(heading)
        return masker.secrets

    @property
    def last_table_header(self) -> str:
        """The header of the table in which the excerpt ends; empty if it ends outside a table."""
        lead = self._rendered_chunk.sentences[self.indexes[-1]].lead
        return lead if "|" in lead else ""

    @cached_property
    def runs(self) -> list[range]:
        """The maximal runs of consecutive sentences."""
        breaks = [pair for pair in pairwise(self.indexes) if pair[1] > pair[0] + 1]
        starts = [self.indexes[0], *(following for _, following in breaks)]
        lasts = [*(previous for previous, _ in breaks), self.indexes[-1]]
        return [range(start, last + 1) for start, last in zip(starts, lasts, strict=True)]

    def build_quote(self, span: range) -> Quote:
        """Return the unmasked sentences in `span` as one quote."""
        chunk = self.region.chunk
        first, last = chunk.sentences[span.start], chunk.sentences[span.stop - 1]
        start, end = self.region.find_document_offsets(first.start, last.end)
        return Quote(
            text=chunk.text[first.start : last.end],
            location=chunk.locate_span(first.start, last.end),
            passage_offset=first.start - self.region.get_member_offset(self.members.start),
            lead=first.lead,
            start=start,
            end=end,
        )

    def render_body(
        self,
        *,
        is_continued: bool = False,
        caption: str = "",
        shown_header: str = "",
        mark_ends: bool = True,
    ) -> str:
        """Return the runs in document order, each below the headings and lead that it needs.

        A marker stands between runs, and at either end that cuts a paragraph, list or table.

        Args:
            is_continued: Whether a later part of the same document follows, after a gap.
            caption: The line above the body. Opening headings that it contains are not repeated.
            shown_header: The table header in force above the body, which is not repeated.
            mark_ends: False omits the markers at both ends, so that one run stays a plain quote.
        """
        region, lines = self.region, list[str]()
        previous: range | None = None
        for run in [self._skip_headings(self.runs[0], caption), *self.runs[1:]]:
            headings = self._find_new_headings(run.start, previous)
            leads = self._find_new_leads(run.start, None if headings else previous)
            if not previous and leads == shown_header.splitlines():
                leads = []
            if previous and (headings or leads):
                lines.append(GAP_MARKER)
            lines += headings + self._mark_gaps(leads)
            follows_lead = leads and run.start and self._get_text(run.start - 1).endswith(leads[-1])
            cuts_unit = mark_ends and not region.is_unit_boundary(run.start)
            if not follows_lead and (previous or leads or cuts_unit):
                lines.append(GAP_MARKER)
            lines.append(self._render_run(run))
            previous = run
        if is_continued or (mark_ends and not region.is_unit_boundary(self.indexes[-1] + 1)):
            lines.append(GAP_MARKER)
        return "\n".join(lines)

    @property
    def _rendered_chunk(self) -> Chunk:
        return self.masked.chunk if self.masked else self.region.chunk

    def _skip_headings(self, run: range, caption: str) -> range:
        """Return `run` without the opening headings that `caption` contains."""
        while (
            len(run) > 1
            and self.region.chunk.sentences[run.start].is_heading
            and strip_markup(self._get_text(run.start)).strip("#* ") in caption
        ):
            run = run[1:]
        return run

    def _get_text(self, index: int) -> str:
        return self._rendered_chunk.get_sentence_text(index)

    def _find_new_headings(self, index: int, previous: range | None) -> list[str]:
        """Return the headings of `index` that differ from the `previous` run's or the label's."""
        path = self.region.get_headings(index)
        earlier = self.region.get_headings(previous.stop - 1) if previous else self.caption_headings
        # Headings that open the run are part of its text.
        opening = takewhile(
            lambda item: self.region.chunk.sentences[item].is_heading,
            self.indexes[self.indexes.index(index) :],
        )
        shown = " ".join(self.region.texts[item] for item in opening)
        headings = [
            heading
            for depth, heading in enumerate(path)
            if path[: depth + 1] != earlier[: depth + 1] and heading not in strip_markup(shown)
        ]
        masked = map(Masker().mask_text, headings) if self.masked else headings
        return [heading[:MAX_NAME_CHARS] for heading in masked]

    def _find_new_leads(self, index: int, previous: range | None) -> list[str]:
        """Return the lead lines of the sentence at `index` that are not in force above it."""
        sentences, header = self._rendered_chunk.sentences, self.region.table_headers[index]
        visible = list(map(self._get_text, set(header).intersection(self.indexes)))
        if previous:  # An earlier lead applies only while no other lead has replaced it.
            visible += [sentences[previous.stop - 1].lead, self._get_text(previous.stop - 1)]
        leads = sentences[index].lead.splitlines()
        return [lead for lead in leads if not any(lead in text for text in visible)]

    def _mark_gaps(self, leads: list[str]) -> list[str]:
        """Return `leads` with a marker between any two that are not known to be adjacent."""
        lines = leads[:1]
        for upper, lower in pairwise(leads):
            pattern = rf"{re.escape(upper)}\W*{re.escape(lower)}"
            if "|" not in upper and not re.search(pattern, self._rendered_chunk.text):
                lines.append(GAP_MARKER)
            lines.append(lower)
        return lines

    def _render_run(self, run: range) -> str:
        """Return the verbatim text of `run`, with its indentation and with closed code fences."""
        chunk, region = self._rendered_chunk, self.region
        _, newline, indent = region.gaps[run.start].rpartition("\n")
        text = chunk.text[chunk.sentences[run.start].start : chunk.sentences[run.stop - 1].end]
        text = (indent if newline and indent.isspace() else "") + text
        if fence := region.fences[run.start]:
            text = f"{fence}\n{text}"
        if region.fences[run.stop - 1] and run.stop < len(region.gaps):
            # Lines without a letter or digit, such as closing brackets, are in the following gap.
            text += re.split(r"\n\s*(?:```|~~~)|\n\s*\Z", region.gaps[run.stop])[0]
        if fence := update_open_fence("", text):
            text += "\n" + fence[: len(fence) - len(fence.lstrip(fence[0]))]
        return text


def escape_turn_markers(text: str) -> str:
    """Insert a space into each chat template token in `text`."""
    return _TURN_MARKER_PATTERN.sub(r"\g<0> ", text)

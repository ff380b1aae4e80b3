"""`Region`: consecutive chunks of one document, with the structure that spans their boundaries."""

import re
from bisect import bisect
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import accumulate, pairwise

from gatekeeper.chunking.blocks import LIST_ITEM, update_open_fence
from gatekeeper.chunking.chunk import Chunk, Sentence

_ITEM_NUMBER = re.compile(r"\W{0,3}(?:[^\W\d]+ )?(\d{1,3}(?:\.\d{1,3})*)(?:\\?[.):、]|\.\d+\s)")
_NUMERIC_CELL = re.compile(r"\|[^\w|]*(?!(?:19|20)\d\d\W*(?:\(?\d\)\W*)?\|)\d[^|a-zA-Z]*\|")
_SECTION_ROW = re.compile(r"\| [^|\s][^|]*\|[ |]*")
_MAX_HEADER_ROWS = 4
_MAX_CAPTION_TOKENS = 60
_MAX_STEP_SENTENCES = 30
_MAX_BLANK_LINES = 100


class Region:
    """Consecutive chunks joined into one, so that a list or table may cross chunk boundaries.

    The lists below have one entry for each sentence of `chunk`.

    Attributes:
        members: The original chunks, in document order.
        is_truncated: Whether more of the document probably follows. The creator sets it.
        chunk: Their verbatim concatenation.
        member_starts: The index of each member's first sentence, then the sentence count.
        member_indexes: The member that contains the sentence.
        texts: The sentence's text.
        gaps: The text between the previous sentence and this one.
        fences: The line that opened the enclosing code block; empty outside code.
        is_row: Whether the sentence is a table row.
        ends_with_colon: Whether it ends with a colon, apart from emphasis marks.
        is_question: Whether it ends with a question mark, likewise.
        is_item: Whether it begins a list item or a numbered clause.
        starts_block: Whether it begins a paragraph, code block or table. A heading, lead-in or
            question belongs to the block after it.
        starts_unit: Whether it begins a unit: a block, or the blocks of one list, procedure or
            clause with its subclauses.
    """

    def __init__(self, members: Sequence[Chunk]) -> None:
        self.members = members
        self.is_truncated = False
        self.chunk = chunk = join_chunks(members)
        sizes = [len(member.sentences) for member in members]
        self.member_starts = [0, *accumulate(sizes)]
        self.member_indexes = [index for index, size in enumerate(sizes) for _ in range(size)]
        self.texts = [chunk.text[sentence.start : sentence.end] for sentence in chunk.sentences]
        self.gaps = [get_gap(members[0])] + [
            chunk.text[previous.end : sentence.start]
            for previous, sentence in pairwise(chunk.sentences)
        ]
        self.fences = list(accumulate(self.gaps[1:], update_open_fence, initial=chunk.open_fence))
        plain_texts = [text.rstrip("*_") for text in self.texts]
        self.ends_with_colon = [text.endswith((":", "：")) for text in plain_texts]
        self.is_question = [text.endswith(("?", "？")) for text in plain_texts]
        starts_line = ["\n" in gap for gap in self.gaps]
        self.is_row = [
            not fence and text.count("|") >= 2
            for text, fence in zip(self.texts, self.fences, strict=True)
        ]
        numbers = map(_parse_item_number, self.texts)
        # A dotted number marks a clause even within a line, as in contracts without layout.
        self._numbers = [
            number if not fence and (is_line or len(number) > 1) else ()
            for number, is_line, fence in zip(numbers, starts_line, self.fences, strict=True)
        ]
        self.is_item = [
            bool(number or (is_line and LIST_ITEM.match(text)))
            for text, is_line, number in zip(self.texts, starts_line, self._numbers, strict=True)
        ]
        self.starts_block = [True, *map(self._is_block_start, range(1, len(self.texts)))]
        self.starts_unit = self._find_unit_starts()
        self.table_headers = self._find_table_headers()
        """For each table row, the sentences that are its table's caption and header rows."""

    def get_headings(self, index: int) -> tuple[str, ...]:
        """Return the headings that enclose the sentence at `index`, outermost first."""
        return self.members[self.member_indexes[index]].headings

    def get_member_offset(self, member_index: int) -> int:
        """Return the offset in `chunk.text` of the member at `member_index`."""
        return self.chunk.sentences[self.member_starts[member_index]].start

    def find_document_offsets(self, start: int, end: int) -> tuple[int, int] | tuple[None, None]:
        """Return the offsets of `chunk.text[start:end]` in the document, if they are known."""
        indexes = range(len(self.members))
        first = bisect(indexes, start, key=self.get_member_offset) - 1
        last = bisect(indexes, end - 1, key=self.get_member_offset) - 1
        ends_in_gap = end > self.get_member_offset(last) + len(self.members[last].text)
        if (origin := _get_joined_start(self.members[first : last + 1 + ends_in_gap])) is None:
            return None, None
        origin -= self.get_member_offset(first)
        return origin + start, origin + end

    def is_lead_in(self, index: int) -> bool:
        """Return whether the sentence at `index` is a heading, lead-in or question."""
        is_heading = self.chunk.sentences[index].is_heading
        return is_heading or self.ends_with_colon[index] or self.is_question[index]

    def is_unit_boundary(self, index: int) -> bool:
        """Return whether a cut before the sentence at `index` leaves every unit whole.

        The text beyond the region is unknown, so only the document's end counts as a boundary.
        """
        if index == len(self.texts):
            return not (self.is_truncated or self.is_lead_in(index - 1))
        if index == 0:
            return self.chunk.position == 0 or self.chunk.sentences[0].is_heading
        return self.starts_unit[index] or self.chunk.sentences[index - 1].is_heading

    def find_span(self, index: int, start_flags: Sequence[bool]) -> range:
        """Return the block or unit that contains `index`, given the flags of their starts."""
        start = next(start for start in range(index, -1, -1) if start_flags[start])
        stops = (stop for stop in range(index + 1, len(start_flags)) if start_flags[stop])
        return range(start, next(stops, len(start_flags)))

    def find_code_blocks(self) -> list[range]:
        """Return the sentences of each fenced code block."""
        starts = [
            index
            for index, fence in enumerate(self.fences)
            if not index
            or not fence
            or self.fences[index - 1] != fence
            or fence in self.gaps[index]
        ]
        blocks = [range(*pair) for pair in pairwise([*starts, len(self.fences)])]
        return [block for block in blocks if self.fences[block.start]]

    def _is_block_start(self, index: int) -> bool:
        previous, sentence = self.chunk.sentences[index - 1 : index + 1]
        if previous.is_heading or sentence.is_heading:
            return not previous.is_heading
        if self.fences[index] or self.is_lead_in(index - 1):
            return False
        if len(self._numbers[index]) > 1:
            return True
        gap = self.gaps[index]  # It contains "|" if it is the line below a table's header.
        return gap.count("\n") > 1 and "|" not in gap and not sentence.is_exception

    def _find_unit_starts(self) -> list[bool]:
        starts = list(self.starts_block)
        unit_number: tuple[int, ...] = ()
        # The latest sentence that has each item number, since the last heading.
        indexes_by_number: dict[tuple[int, ...], int] = {}
        for index, sentence in enumerate(self.chunk.sentences):
            number = self._numbers[index]
            if sentence.is_heading:
                indexes_by_number.clear()
            elif index and len(number) > 1:  # A subclause, if its unit opened at a higher level.
                starts[index] &= not (0 < len(unit_number) < len(number))
            elif index and number:  # A step continues from the step before, across paragraphs.
                previous = indexes_by_number.get((number[0] - 1,), index)
                if index - previous <= _MAX_STEP_SENTENCES:
                    starts[previous + 1 : index + 1] = [False] * (index - previous)
            elif index and (self.is_item[index] or self.gaps[index].endswith("  ")):
                starts[index] = False
            if starts[index]:
                unit_number = number if len(number) > 1 else ()
            if number:
                indexes_by_number[number] = index
        return starts

    def _find_table_headers(self) -> list[range]:
        headers = [range(0)] * len(self.texts)
        header = range(0)
        for index, sentence in enumerate(self.chunk.sentences):
            if not self.is_row[index]:
                continue
            if not index or not self.is_row[index - 1] or not self.gaps[index].count("\n"):
                # A row with a lead of rows is in a table that began before this region.
                header = range(0) if "|" in sentence.lead else self._find_header_range(index)
            elif "|" not in sentence.lead and self.gaps[index].count("\n") > 1:
                header = self._find_header_range(index)
            headers[index] = range(header.start, min(header.stop, index))
        return headers

    def _find_header_range(self, first_row: int) -> range:
        """Return the caption and the header rows of the table that starts at `first_row`."""
        stop = first_row + 1
        for index in range(stop, min(stop + _MAX_HEADER_ROWS, len(self.texts))):
            if not self.is_row[index]:
                break
            if self._is_body_row(index):
                stop = index
                break
        has_caption = (
            first_row > 0
            and not self.is_row[first_row - 1]
            and self.chunk.sentences[first_row - 1].tokens <= _MAX_CAPTION_TOKENS
        )
        return range(first_row - has_caption, stop)

    def _is_body_row(self, index: int) -> bool:
        """Return whether the row at `index` is known not to be a header row.

        A format reader, which sets a location, appends each header or section row to the lead of
        the next row. In plain text, a body row has a number that is not a year.
        """
        text, (row, *next_rows) = self.texts[index], self.chunk.sentences[index : index + 2]
        if not row.location:
            return _NUMERIC_CELL.search(f"{text}|") is not None
        extends_lead = any(next_row.lead.count("|") > row.lead.count("|") for next_row in next_rows)
        return not extends_lead or _SECTION_ROW.fullmatch(text) is not None


def build_regions(chunks: Iterable[Chunk]) -> list[Region]:
    """Group `chunks`, which must have distinct keys, into runs of consecutive chunks."""
    runs: list[list[Chunk]] = []
    for chunk in sorted(chunks, key=lambda chunk: chunk.key):
        previous = runs[-1][-1] if runs else None
        if (
            previous
            and previous.key == (chunk.source, chunk.position - 1)
            and _count_lines_between(previous, chunk) <= _MAX_BLANK_LINES
        ):
            runs[-1].append(chunk)
        else:
            runs.append([chunk])
    return [Region(run) for run in runs]


def join_chunks(chunks: Sequence[Chunk]) -> Chunk:
    """Concatenate consecutive `chunks` of one document. The first supplies the other fields."""
    if len(chunks) == 1:
        return chunks[0]
    text = chunks[0].text
    sentences: list[Sentence] = list(chunks[0].sentences)
    for previous, chunk in pairwise(chunks):
        text += get_gap(chunk, previous)
        offset = len(text)
        sentences += [
            Sentence(sentence.start + offset, sentence.end + offset, *sentence[2:])
            for sentence in chunk.sentences
        ]
        text += chunk.text
    tokens = sum(chunk.tokens for chunk in chunks)
    alias = next((chunk.alias for chunk in chunks if chunk.alias), "")
    start = _get_joined_start(chunks)
    return replace(
        chunks[0], text=text, sentences=tuple(sentences), tokens=tokens, start=start, alias=alias
    )


def _get_joined_start(chunks: Sequence[Chunk]) -> int | None:
    """Return the document offset of `chunks` if their concatenation is verbatim, or else None."""
    for previous, chunk in pairwise(chunks):
        if chunk.gap is None or chunk.start is None or previous.end != chunk.start - len(chunk.gap):
            return None
    return chunks[0].start


def get_gap(chunk: Chunk, previous: Chunk | None = None) -> str:
    """Return the stored gap before `chunk`, or else line breaks that keep line numbers correct."""
    if chunk.gap is not None:
        return chunk.gap if previous else chunk.gap or "\n"
    if previous is None or chunk.sentences[0].location:
        return "\n"
    return "\n" * _count_lines_between(previous, chunk) or " "


def _count_lines_between(previous: Chunk, chunk: Chunk) -> int:
    return chunk.first_line - previous.first_line - previous.text.count("\n")


def _parse_item_number(text: str) -> tuple[int, ...]:
    """Return (15, 2) for "15.2. Notice", (3,) for "Step 3: Restart", or () for no number."""
    match = _ITEM_NUMBER.match(text)
    return tuple(map(int, re.findall(r"\d+", match[0]))) if match else ()

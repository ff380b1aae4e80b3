"""The lines of the logs that a question is about."""

import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import accumulate
from pathlib import PurePath

import numpy as np

from gatekeeper.computing.lines.templates import LineIndexes
from gatekeeper.computing.lines.wording import compile_value
from gatekeeper.computing.text_array import TextArray
from gatekeeper.text.timestamps import Timestamp, find_timestamp, infer_day_first

_LOG_LINE = re.compile(
    r"(?!\|)(?:.{0,80}?\d\d:\d\d:\d\d|.{0,40}?\b(?:DEBUG|INFO|WARN|WARNING|ERROR|FATAL)\b)"
)
# Syslog replaces a run of equal messages with a notice, which quotes the message or follows it.
_REPEAT_NOTICE = re.compile(r"(last )?message repeated (\d{1,9}) times")
# Lines with the same text around the clock time have the same timestamp.
_CLOCK_TIME = re.compile(r":\d\d:\d\d(?!:\d)")  # In "2025:10:15:30", the last two fields.
_VALID_CLOCK_TIME = (b":", b"05", b"09", b":", b"05", b"09")  # Byte ranges.
_FURTHER_CLOCK_FIELD = (b":", b"09")
_COMPACT_TIMESTAMP = re.compile(r"(\d\d)(\d\d)(\d\d) (\d\d)(\d\d)(\d\d) ")  # As in Hadoop.
_TIMESTAMP_CONTEXT_CHARS = 26
_DATE_ORDER_SAMPLE_SIZE = 500
_MAX_LINE_CHARS = 300


def is_log_text(text: str) -> bool:
    """Return whether most unindented lines of `text` have a time or a severity near the start."""
    lines = [line for line in text.split("\n") if line[:1].strip()]
    return 2 * sum(_LOG_LINE.match(line) is not None for line in lines) > len(lines)


class LogLines:
    """The concatenated lines of the logs `texts`, which are keyed by source.

    Attributes:
        lines: Every line, including blank ones.
        sources: The ids of the logs, in order.
        starts: The index in `lines` of each log's first line.
    """

    def __init__(self, texts: Mapping[str, str]) -> None:
        self.lines = TextArray.split_lines(list(texts.values()))
        self.sources = list(texts)
        line_counts = (text.count("\n") + 1 for text in list(texts.values())[:-1])
        self.starts = list(accumulate(line_counts, initial=0))
        self._timestamps: dict[str, Timestamp | None] = {}
        has_notices = any("message repeated " in text for text in texts.values())
        self._repeat_counts = self._find_repeat_counts() if has_notices else {}

    @cached_property
    def nonblank_indexes(self) -> LineIndexes:
        """The indexes of the lines that have text."""
        return self.lines.find_nonempty()

    @cached_property
    def day_first(self) -> bool | None:
        """Whether numeric dates start with the day, or None if the lines do not tell."""
        return infer_day_first(self.lines[:: len(self.lines) // _DATE_ORDER_SAMPLE_SIZE + 1])

    def get_lines(self, indexes: LineIndexes) -> list[str]:
        """Return the lines at `indexes`."""
        return self.lines.take_items(indexes)[:]

    def find_value_lines(self, value: str) -> LineIndexes:
        """Return the indexes of the lines that contain `value` as a whole, ignoring case."""
        # A substring test is much faster than the pattern. Digits have no case.
        indexes = self.lines.find_substring(max(re.findall(r"[\d.]+", value), key=len, default=""))
        matches = map(compile_value(value).search, self.get_lines(indexes))
        return indexes.compress(np.fromiter(map(bool, matches), bool, len(indexes)))

    def split_by_source(self, indexes: LineIndexes) -> dict[str, LineIndexes]:
        """Partition the ascending `indexes` by the log that they belong to."""
        parts = np.split(indexes, np.searchsorted(indexes, self.starts[1:]))
        return dict(zip(self.sources, parts, strict=True))

    def get_repeat_counts(self, indexes: LineIndexes) -> dict[int, int]:
        """Map those `indexes` that a repeat notice covers to their further occurrences."""
        repeated = indexes[np.isin(indexes, list(self._repeat_counts))].tolist()
        return {index: self._repeat_counts[index] for index in repeated}

    def format_line(self, index: int) -> str:
        """Return the line at `index` with its location."""
        log_index = bisect_right(self.starts, index) - 1
        name = f"{PurePath(self.sources[log_index]).name} " * (len(self.sources) > 1)
        line = self.lines[index].strip()
        text = line if len(line) <= _MAX_LINE_CHARS else f"{line[:_MAX_LINE_CHARS]}…"
        return f"{name}line {index - self.starts[log_index] + 1}: {text}"

    def parse_timestamps(self, indexes: Sequence[int]) -> list[Timestamp | None]:
        """Return the timestamps of the lines at the ascending `indexes`.

        A line without one, as in a stack trace, has that of the nearest earlier line of its log.
        """
        timestamps: list[Timestamp | None] = []
        previous_index = -1
        for index in indexes:
            if (timestamp := self._parse_line(self.lines[index])) is None:
                start = self.starts[bisect_right(self.starts, index) - 1]
                earlier = (
                    self._parse_line(self.lines[other])
                    for other in range(index - 1, max(start - 1, previous_index), -1)
                )
                inherited = timestamps[-1] if previous_index >= start else None
                timestamp = next(filter(None, earlier), inherited)
            timestamps.append(timestamp)
            previous_index = index
        return timestamps

    def group_timestamps(
        self, indexes: LineIndexes, *, has_seconds: bool
    ) -> tuple[list[Timestamp | None], LineIndexes]:
        """Parse one timestamp for each group of lines that are equal up to their clock time.

        Args:
            indexes: The ascending indexes of the lines.
            has_seconds: If false, the seconds of a timestamp are those of any line in its group.

        Returns:
            The timestamps, and for each line the index of its timestamp.
        """
        lines = self.lines.take_items(indexes)
        byte_count = len(":00:00" if has_seconds else ":00")
        prefixes = lines.cut_prefixes(_VALID_CLOCK_TIME, _FURTHER_CLOCK_FIELD, byte_count)
        _, codes = prefixes.encode_dictionary()
        # Codes are assigned by first occurrence, so each new maximum starts a group.
        is_first = np.diff(np.maximum.accumulate(codes), prepend=-1) > 0
        timestamps = list(map(self._parse_line, self.get_lines(indexes[is_first])))
        is_undated = np.array([timestamp is None for timestamp in timestamps], bool)[codes]
        dated_codes = np.cumsum([timestamp is not None for timestamp in timestamps], dtype=int) - 1
        timestamps = list(filter(None, timestamps))
        codes = dated_codes[codes]
        codes[is_undated] = len(timestamps) + np.arange(is_undated.sum())
        return timestamps + self.parse_timestamps(indexes[is_undated].tolist()), codes

    def _parse_line(self, line: str) -> Timestamp | None:
        key = line
        if compact := _COMPACT_TIMESTAMP.match(line):
            key = line = "20{}-{}-{} {}:{}:{}".format(*compact.groups())
        if clock := _CLOCK_TIME.search(line):
            key = line[max(0, clock.start() - _TIMESTAMP_CONTEXT_CHARS) : clock.end()]
        if key not in self._timestamps:
            self._timestamps[key] = find_timestamp(line, self.day_first)
        return self._timestamps[key]

    def _find_repeat_counts(self) -> dict[int, int]:
        """Map the index of each message that repeat notices cover to its further occurrences."""
        counts = Counter[int]()
        message_indexes: dict[int, int] = {}  # By the index of the notice.
        for index in self.lines.find_substring("message repeated ").tolist():
            if notice := _REPEAT_NOTICE.search(self.lines[index]):
                follows_message = notice[1] and index not in self.starts
                message_indexes[index] = (
                    message_indexes.get(index - 1, index - 1) if follows_message else index
                )
                # A notice that quotes the message is itself counted as one occurrence.
                counts[message_indexes[index]] += int(notice[2]) - (not notice[1])
        return counts

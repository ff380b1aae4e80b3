"""Find dates and times in questions, log lines and table cells."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import date
from itertools import chain, pairwise
from typing import NamedTuple

from gatekeeper.text.lazy_patterns import compile_lazily
from gatekeeper.text.month_names import find_month_name

_LEAP_YEAR = 2000
_YEAR = r"(?:1[89]|2[01])\d\d"
ORDINAL_SUFFIX = r"(?:st|nd|rd|th|er|[.º°]|-?го|-?е)"
"""A pattern for the suffix of a day number, as in "5th", "1er" and "5."."""
_WORD = r"[^\W\d_\u2e80-\ud7af][^\W\d_\u2e80-\ud7af]{2,13}+"
_CJK_NUMBER = r"(?:\d\d?|[一二三四五六七八九十]{1,3})"
# A date or time does not start or end inside a number, version, address or identifier.
_START = r"(?<![0-9A-Za-z])(?<!\d[.:,])"
_END = r"(?![0-9]|\.\d)"
_CLOCK = (
    r"(?P<period>上午|下午|晚上|午前|午後)?(?P<hour>[01]?\d|2[0-3])"
    r"(?::(?P<minute>[0-5]\d)(?::(?P<second>[0-5]\d)(?:[.,:]\d+)?)?(?![0-9]|:\w)"
    r"|(?:h|[点時时])(?P<spoken_minute>[0-5]\d)分?|[点時]|(?= ?(?:[ap]\.?m|Uhr)\b))"
    r"(?: ?(?:(?P<meridiem>[ap])\.?m|Uhr)\b)?"
)
_CLOCK_PATTERN = compile_lazily(_START + _CLOCK, re.I)
# The time after a date, with any short preposition, and the year that ctime(3) writes last.
_TIME_SUFFIX_PATTERN = compile_lazily(
    rf"(?:[T:_-]|,? *(?:\| *|(?:at|um|à|a las|alle|às|om|в|года в) )?){_CLOCK}"
    rf"(?:(?: (?-i:[A-Z]{{3,4}}))? (?P<year>{_YEAR})(?![\w-]))?",
    re.I,
)
_DATE_PATTERNS = [
    compile_lazily(_START + pattern, re.I)
    for pattern in (
        rf"(?P<year>{_YEAR})(?P<separator>[-/.])(?P<month>\d\d?)(?P=separator)(?P<day>\d\d?){_END}",
        rf"(?P<first>\d\d?)(?P<separator>[-/.])(?P<second>\d\d?)(?P=separator)"
        rf"(?P<year>{_YEAR}|(?<=/)\d\d(?!/)){_END}",
        rf"(?P<day>\d\d?)(?P<suffix>{ORDINAL_SUFFIX})?[ /-]?(?:of |de )?(?P<name>{_WORD})"
        rf"(?:\.?,?[ /-]?(?:del? )?(?P<year>{_YEAR}|(?<=-)\d\d){_END})?",
        rf"(?P<year>{_YEAR})\.?[ -](?P<name>{_WORD})[ -](?P<day>\d\d?)(?![0-9:])",
        rf"(?P<name>{_WORD})\.? {{1,2}}(?:the )?(?P<day>\d\d?)(?P<suffix>st|nd|rd|th)?"
        rf"(?![\w:%]|[.,]\d)(?:,? (?P<year>{_YEAR}){_END})?",
        rf"(?:(?P<year>{_YEAR}) ?[年년] ?)?(?P<month>{_CJK_NUMBER}) ?[月월]份?"
        rf"(?: ?(?P<day>{_CJK_NUMBER}) ?[日号일])?",
        rf"(?P<name>{_WORD})\.?,?[ -](?:of |del? )?(?P<year>{_YEAR}){_END}",
        rf"(?P<year>{_YEAR})-(?P<month>\d\d)(?![\w-])",
        r"(?P<month>\d\d)[-/](?P<day>\d\d)(?= \d\d:\d\d:\d\d)",
    )
]
_DIGIT_PATTERN = compile_lazily(r"[\d月]")
_NUMERIC_PATTERN = _DATE_PATTERNS[1]
# Log lines and rows have their timestamp near the start; this bounds the work on a long line.
_MAX_SEARCHED_CHARS = 400


class Timestamp(NamedTuple):
    """A date or time as written. A field that the text lacks is None; time zones are ignored."""

    year: int | None = None
    month: int | None = None
    day: int | None = None
    hour: int | None = None
    minute: int | None = None
    second: int | None = None

    def __str__(self) -> str:
        """Return the known fields in ISO 8601 notation, such as "2025-03" or "--03-05 10:00"."""
        date_text = "-".join(f"{field:02}" for field in self[:3] if field is not None)
        time_text = ":".join(f"{field:02}" for field in self[3:] if field is not None)
        prefix = "--" if date_text and self.year is None else ""
        suffix = "h" if self.hour is not None and self.minute is None else ""
        return f"{prefix}{date_text} {time_text}{suffix}".strip()


class TimestampMatch(NamedTuple):
    """A timestamp with its offsets in a text."""

    start: int
    end: int
    timestamp: Timestamp


def find_timestamp(text: str, day_first: bool | None = None) -> Timestamp | None:
    """Return the first timestamp of the line or cell `text`, preferring a date to a time alone.

    Args:
        text: The line or cell.
        day_first: Whether 03/04/2025 is 3 April. If None, it is 4 March, and 03.04.2025 is 3 April.
    """
    text = text[:_MAX_SEARCHED_CHARS]
    # Most logs and tables start with their date, which takes one match per pattern to find.
    offset = len(text) - len(text.lstrip("[|\"' "))
    for pattern in _DATE_PATTERNS:
        if (match := pattern.match(text, offset)) and (found := _parse_date(match, day_first)):
            return found.timestamp
    timestamps = [found.timestamp for found in find_timestamp_matches(text, day_first)]
    return min(timestamps, key=lambda timestamp: timestamp.month is None, default=None)


def find_timestamp_matches(text: str, day_first: bool | None = None) -> list[TimestampMatch]:
    """Return every timestamp in `text`, in order. `day_first` is as in `find_timestamp`."""
    if not _DIGIT_PATTERN.search(text):
        return []
    matches: list[TimestampMatch] = []
    candidates = [*_iterate_dates(text, _DATE_PATTERNS, day_first), *_iterate_clocks(text)]
    for found in sorted(candidates, key=lambda found: (found.start, -found.end)):
        if not matches or found.start >= matches[-1].end:
            matches.append(found)
    return matches


def build_timestamp_scanner(
    sample: str, day_first: bool | None
) -> Callable[[str], list[TimestampMatch]]:
    """Return a faster `find_timestamp_matches` for only the date notations in `sample`."""
    spans = {found[:2] for found in find_timestamp_matches(sample, day_first)}
    patterns = [
        pattern
        for pattern in _DATE_PATTERNS
        if any(found[:2] in spans for found in _iterate_dates(sample, [pattern], day_first))
    ]
    if not patterns:
        return lambda text: list(_iterate_clocks(text))
    return lambda text: list(_iterate_dates(text, patterns, day_first))


def parse_timestamps(texts: Sequence[str]) -> list[Timestamp | None]:
    """Return the first timestamp of each of `texts`, which share one day and month order."""
    day_first = infer_day_first(texts)
    return [find_timestamp(text, day_first) for text in texts]


def infer_day_first(texts: Iterable[str]) -> bool | None:
    """Return whether the numeric dates in `texts` start with the day, or None if none shows it."""
    for match in chain.from_iterable(map(_NUMERIC_PATTERN.finditer, texts)):
        is_first_day, is_second_day = int(match["first"]) > 12, int(match["second"]) > 12
        if is_first_day != is_second_day:
            return is_first_day
    return None


def has_numeric_date(text: str) -> bool:
    """Return whether `text` has a date such as 03/04/2025, whose order needs to be inferred."""
    return _NUMERIC_PATTERN.search(text) is not None


def has_ambiguous_order(texts: Sequence[str]) -> bool:
    """Return whether `texts` have a date such as 03/04/2025, and none that shows its order."""
    return infer_day_first(texts) is None and any(
        match["separator"] != "." and int(match["first"]) != int(match["second"])
        for match in filter(None, map(_NUMERIC_PATTERN.search, texts))
    )


def build_sort_key(
    timestamps: Iterable[Timestamp | None],
) -> Callable[[Timestamp], tuple[int, ...]]:
    """Return a key function that sorts `timestamps` chronologically.

    Timestamps without a year, as in syslog, are assumed to start after their longest run of absent
    months, so December precedes January in a log that has only those two.
    """
    months = sorted({item.month for item in timestamps if item and item.month and not item.year})
    gaps = list(pairwise([months[-1] - 12, *months])) if months else [(0, 1)]
    _, first_month = max(gaps, key=lambda gap: gap[1] - gap[0])

    def get_sort_key(timestamp: Timestamp) -> tuple[int, ...]:
        year = timestamp.year or int((timestamp.month or first_month) < first_month)
        return (year, *(field or 0 for field in timestamp[1:]))

    return get_sort_key


def _iterate_dates(
    text: str, patterns: Iterable[re.Pattern[str]], day_first: bool | None
) -> Iterator[TimestampMatch]:
    """Yield the dates that `patterns` match in `text`, which may overlap."""
    for pattern in patterns:
        yield from filter(None, (_parse_date(match, day_first) for match in pattern.finditer(text)))


def _iterate_clocks(text: str) -> Iterator[TimestampMatch]:
    """Yield the times of day in `text`, without their dates."""
    for match in _CLOCK_PATTERN.finditer(text):
        yield TimestampMatch(*match.span(), Timestamp(None, None, None, *_parse_clock(match)))


def _parse_date(match: re.Match[str], day_first: bool | None) -> TimestampMatch | None:
    """Return the date in `match` with the time that follows it, or None if it is not a date."""
    fields = match.groupdict()
    year, month, day = (_parse_number(fields.get(name)) for name in ("year", "month", "day"))
    if "first" in fields:
        month, day = int(match["first"]), int(match["second"])
        is_day_first = match["separator"] == "." if day_first is None else day_first
        if month > 12 or (is_day_first and day <= 12):
            month, day = day, month
    elif "name" in fields:
        month = _parse_month_name(match)
    if year is not None and year < 100:
        year += 2000 if year < 69 else 1900  # The pivot of POSIX strptime.
    try:
        date(year or _LEAP_YEAR, month or 0, 1 if day is None else day)
    except ValueError:
        return None
    if day and (clock := _TIME_SUFFIX_PATTERN.match(match.string, match.end())):
        timestamp = Timestamp(
            year or _parse_number(clock["year"]), month, day, *_parse_clock(clock)
        )
        return TimestampMatch(match.start(), clock.end(), timestamp)
    return TimestampMatch(*match.span(), Timestamp(year, month, day))


def _parse_month_name(match: re.Match[str]) -> int | None:
    """Return the month in `match`, unless the word is more probably an ordinary one."""
    word, fields = match["name"], match.groupdict()
    if (name := find_month_name(word)) is None:
        return None
    if fields["year"] and fields.get("day"):
        return name.month
    # "3 out of 4" has Portuguese for October, and "section 5 may apply" has a modal verb.
    is_foreign_abbreviation = name.is_abbreviated and name.language != "en"
    is_verb = word == "may" and not (
        fields["year"] or fields.get("suffix") or match.string.endswith(" on ", 0, match.start())
    )
    return None if is_foreign_abbreviation or is_verb else name.month


def _parse_clock(match: re.Match[str]) -> tuple[int, int | None, int | None]:
    """Return the hour, minute and second in a match of `_CLOCK`."""
    hour, meridiem = int(match["hour"]), (match["meridiem"] or "").lower()
    if meridiem == "p" or match["period"] in ("下午", "晚上", "午後"):
        hour = hour % 12 + 12
    elif meridiem == "a":
        hour %= 12
    minute = _parse_number(match["minute"] or match["spoken_minute"])
    return hour, minute, _parse_number(match["second"])


def _parse_number(text: str | None) -> int | None:
    """Return the value of `text`, which has decimal digits or Chinese numerals below 100."""
    if text is None or text.isdecimal():
        return None if text is None else int(text)
    tens, separator, units = text.rpartition("十")
    digits = "〇一二三四五六七八九"
    return (10 * digits.find(tens or "一") if separator else 0) + digits.find(units)

"""Find the date, period or range of times that a question names."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from gatekeeper.text.lazy_patterns import compile_lazily
from gatekeeper.text.month_names import find_month_name
from gatekeeper.text.timestamps import (
    ORDINAL_SUFFIX,
    Timestamp,
    TimestampMatch,
    find_timestamp_matches,
    has_ambiguous_order,
)

Relation = Literal["before", "after", "until", "since"]

# The words before a value, then those after it. CLDR has no data for prepositions.
_RELATION_WORDS: dict[Relation, tuple[str, str]] = {
    "until": (
        "until|till|through|up to|by|on or before|no later than|bis|jusqu['’](?:au|à|en)|hasta"
        "|fino al?|até|tot",
        "为止|まで|까지|or earlier|or before",
    ),
    "since": (
        "since|on or after|starting|starting from|seit|ab|depuis|[àa] partir d[eu]|desde|dal"
        "|sinds|vanaf|начиная со?|со?|自",
        "以来|起|から|以降|부터|onwards?|or later|or after",
    ),
    "before": (
        "before|prior to|earlier than|older than|vor|avant|antes del?|prima del|voor|до|раньше"
        "|przed",
        "之?前|以前|이전",
    ),
    "after": (
        "after|later than|newer than|nach|après|después del?|depois de|após|dopo|na|после|позже",
        "之?后|以后|이후",
    ),
}
_FILLER = r"(?:(?:the|dem|zum|le|la|el|il|on|version|release|верси[ия]) ){0,2}"
_RELATION_PATTERNS = {
    relation: (
        compile_lazily(rf"(?<![^\W\u2e80-\ud7af])(?:{prefixes}) ?{_FILLER}$", re.I),
        compile_lazily(rf" ?(?:{suffixes})", re.I),
    )
    for relation, (prefixes, suffixes) in _RELATION_WORDS.items()
}
_RANGE_CONNECTOR = (
    r"\s*(?:[-–—~到至]|\.\.|to|through|till|until|bis|au?|à|al|hasta|tot|по|до|から|부터)\s*"
)
_RANGE_CONNECTOR_PATTERN = compile_lazily(rf"(?: года)?{_RANGE_CONNECTOR}{_FILLER}", re.I)
_BETWEEN = r"\b(?:between|zwischen|entre|tra|fra|tussen|между|między)\b"
_BETWEEN_PATTERN = compile_lazily(rf"{_BETWEEN}|之间|の間|사이", re.I)
# The first day of "3 to 5 March" and "between 3 and 5 March"; the last day of "March 3-5, 2025".
_LEADING_DAY_PATTERN = compile_lazily(
    rf"(?:(?P<between>{_BETWEEN} {_FILLER})|(?<![\w.:-]))"
    rf"(?P<ordinal>(?P<day>\d\d?){ORDINAL_SUFFIX}?)"
    rf"(?(between) \w+ |{_RANGE_CONNECTOR}){_FILLER}$",
    re.I,
)
_TRAILING_DAY_PATTERN = compile_lazily(
    rf"(?:{_RANGE_CONNECTOR}| and )(?P<day>\d\d?)(?:st|nd|rd|th|[日号]|\b(?![:.]\d))"
    r"(?:, (?P<year>\d{4})\b)?"
)
# A month or year alone is a date only after a preposition: "in May", but not "may I".
_PREPOSITION = "|".join(
    ["in|im|en|em|nel|в|за|during|for|of|from|and|to|und|et|и|по", _BETWEEN]
    + [prefixes for prefixes, _ in _RELATION_WORDS.values()]
)
_PERIOD_PATTERN = compile_lazily(
    rf"\b(?:{_PREPOSITION}) (?=(?P<value>(?:19|20)\d\d(?![\w-]|[.,]\d)|[^\W\d_]{{3,}}\b))"
    r"|(?P<cjk_year>(?:19|20)\d\d)[年년]",
    re.I,
)
_YEAR_WORD_PATTERN = compile_lazily(r" ?(?:год[ау]?\b|г\.)")
_MAX_PREFIX_CHARS = 40


@dataclass(frozen=True)
class TimeRange:
    """An interval whose bounds are as precise as the question: "March" bounds only the month."""

    start: Timestamp | None
    end: Timestamp | None
    remainder: str
    """The question without the time expression."""
    includes_start: bool = True
    includes_end: bool = True
    is_ambiguous: bool = False
    """Whether a bound such as 03/04/2025 has two readings, of which this is the month-first one."""

    def contains(self, timestamp: Timestamp) -> bool:
        """Return whether `timestamp` is in the range, on the fields that it and the bounds have."""
        start_order = _compare_timestamps(timestamp, self.start) if self.start else 1
        end_order = _compare_timestamps(timestamp, self.end) if self.end else -1
        if start_order is None or end_order is None:
            return False
        is_after_start = start_order > 0 or (start_order == 0 and self.includes_start)
        is_before_end = end_order < 0 or (end_order == 0 and self.includes_end)
        if self.start and self.end and _compare_timestamps(self.start, self.end) == 1:
            return is_after_start or is_before_end  # It wraps around midnight or the new year.
        return is_after_start and is_before_end

    def __str__(self) -> str:
        """Return the range as a condition, such as "from 2025-03-01 to 2025-03-05"."""
        if self.start is None:
            return f"{'until' if self.includes_end else 'before'} {self.end}"
        if self.end is None:
            return f"{'since' if self.includes_start else 'after'} {self.start}"
        return f"in {self.start}" if self.start == self.end else f"from {self.start} to {self.end}"


def find_time_range(question: str, day_first: bool | None = None) -> TimeRange | None:
    """Return the range that `question` names, or None if it names none or several.

    Args:
        question: The question, in any language.
        day_first: The day and month order of numeric dates, if the documents show it.
    """
    ranges = find_time_ranges(question, day_first)
    return ranges[0] if len(ranges) == 1 else None


def find_time_ranges(question: str, day_first: bool | None = None) -> list[TimeRange]:
    """Return every range that `question` names. The arguments are as in `find_time_range`."""
    matches = _find_time_expressions(question, day_first)
    is_ambiguous = day_first is None and has_ambiguous_order(
        [question[match.start : match.end] for match in matches]
    )
    # In "on 5 March between 10:00 and 11:00", the date applies to both times.
    clocks = [match for match in matches if match.timestamp[:3] == (None, None, None)]
    dates = [match for match in matches if match not in clocks]
    remainder = _remove_matches(question, matches)
    if clocks and len(dates) == 1 and dates[0].timestamp[2:4].count(None) == 1:
        date_fields = dates[0].timestamp[:3]
        matches = [
            clock._replace(timestamp=Timestamp(*date_fields, *clock.timestamp[3:]))
            for clock in clocks
        ]
    relations = [find_relation(question, match.start, match.end) for match in matches]
    if len(matches) == 2 and (
        is_range_expression(question, matches[0].end, matches[1].start)
        or (relations[0] in ("after", "since") and relations[1] in ("before", "until"))
    ):
        start, end = _complete_bounds(matches[0].timestamp, matches[1].timestamp)
        is_open = relations == ["after", "before"]
        # "From 10 to 11 am" ends at 11:00, not at 11:59.
        is_whole_hour = end.hour is not None and end.minute is None
        includes_end = not (is_open or is_whole_hour)
        return [TimeRange(start, end, remainder, not is_open, includes_end, is_ambiguous)]
    return [
        TimeRange(
            None if relation in ("before", "until") else match.timestamp,
            None if relation in ("after", "since") else match.timestamp,
            remainder,
            # "After 10:00" includes 10:00:30, whereas "after 5 March" excludes that day.
            includes_start=relation != "after" or match.timestamp[3::2].count(None) == 1,
            includes_end=relation != "before",
            is_ambiguous=is_ambiguous,
        )
        for match, relation in zip(matches, relations, strict=True)
    ]


def find_relation(question: str, start: int, end: int) -> Relation | None:
    """Return the relation that the words around the date or version `question[start:end]` state."""
    for relation, (prefix, suffix) in _RELATION_PATTERNS.items():
        offset = max(0, start - _MAX_PREFIX_CHARS)
        if prefix.search(question, offset, start) or suffix.match(question, end):
            return relation
    return None


def is_range_expression(question: str, first_end: int, second_start: int) -> bool:
    """Return whether the values around `question[first_end:second_start]` bound one range."""
    connector = _RANGE_CONNECTOR_PATTERN.fullmatch(question, first_end, second_start)
    return bool(connector or _BETWEEN_PATTERN.search(question))


def _find_time_expressions(question: str, day_first: bool | None) -> list[TimestampMatch]:
    """Return the timestamps of `question` in order, including days, months and years alone."""
    matches = find_timestamp_matches(question, day_first)
    if len(matches) == 1 and matches[0].timestamp.day and matches[0].timestamp.hour is None:
        start, end, timestamp = matches[0]
        if day := _LEADING_DAY_PATTERN.search(question, max(0, start - _MAX_PREFIX_CHARS), start):
            first = timestamp._replace(day=int(day["day"]))
            matches.append(TimestampMatch(*day.span("ordinal"), first))
        elif day := _TRAILING_DAY_PATTERN.match(question, end):
            year = int(day["year"]) if day["year"] else timestamp.year
            last = Timestamp(year, timestamp.month, int(day["day"]))
            matches.append(TimestampMatch(day.start("day"), day.end(), last))
    for period in _PERIOD_PATTERN.finditer(question):
        start, end = period.span("value") if period["value"] else period.span()
        value = period["value"] or period["cjk_year"]
        if any(start < match.end and match.start < end for match in matches):
            continue
        if value.isdecimal():
            matches.append(TimestampMatch(start, end, Timestamp(int(value))))
        elif value != "may" or period[0].lower() == "in ":
            name = find_month_name(value)
            if name and (name.language == "en" or not name.is_abbreviated):
                matches.append(TimestampMatch(start, end, Timestamp(month=name.month)))
    return sorted(matches, key=lambda match: match.start)


def _remove_matches(question: str, matches: Sequence[TimestampMatch]) -> str:
    """Return `question` without `matches` and the words that relate or connect them."""
    for index, (start, end, _) in reversed(list(enumerate(matches))):
        before, after = question[:start], question[end:]
        after = after[word.end() :] if (word := _YEAR_WORD_PATTERN.match(after)) else after
        for prefix, suffix in _RELATION_PATTERNS.values():
            before = prefix.sub("", before)
            after = after[word.end() :] if (word := suffix.match(after)) else after
        if index and start - matches[index - 1].end < len(" through the "):
            before = before[: matches[index - 1].end]
        question = f"{before} {after}"
    return " ".join(_BETWEEN_PATTERN.sub(" ", question).split())


def _complete_bounds(start: Timestamp, end: Timestamp) -> tuple[Timestamp, Timestamp]:
    """Give each bound the leading date fields that only the other has, and order the two."""

    def copy_leading_fields(target: Timestamp, source: Timestamp) -> Timestamp:
        count = next(index for index, field in enumerate(target) if field is not None)
        return Timestamp(*source[:count], *target[count:])

    has_both_years = bool(start.year and end.year)
    has_start_year = bool(start.year)
    start, end = copy_leading_fields(start, end), copy_leading_fields(end, start)
    if start.year and end.year and _compare_timestamps(start, end) == 1:
        if has_both_years:
            return end, start
        if start.month != end.month:  # "From November to February 2025" spans the new year.
            year = start.year if has_start_year else end.year - 1
            return start._replace(year=year), end._replace(year=year + 1)
    return start, end


def _compare_timestamps(first: Timestamp, second: Timestamp) -> int | None:
    """Return -1, 0 or 1 by the fields that both have, or None if they have none in common."""
    order = None
    for left, right in zip(first, second, strict=True):
        if left is not None and right is not None:
            if left != right:
                return -1 if left < right else 1
            order = 0
    return order

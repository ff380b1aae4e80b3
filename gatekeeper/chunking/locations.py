"""Merge the locations of consecutive sentences into one range."""

import re
from collections.abc import Sequence

OCR_MARK = " (OCR)"
_NUMBERED_LOCATION = re.compile(
    r"(.*\b(?:page|row|line|paragraph|record|slide|cell|message|chapter))s? "
    r"(\d{1,12})(?:-(\d+))?"
)
_TIME = r"\d+(?::\d\d){1,2}(?:[.,]\d+)?"
_TIMED_LOCATION = re.compile(rf"((?:.* )?{_TIME})(?:-({_TIME}))?")


def merge_locations(locations: Sequence[str]) -> str:
    """Return the range from the first of `locations` to the last, marked as OCR if any is."""
    first, last = (locations[index].replace(OCR_MARK, "") for index in (0, -1))
    has_ocr = any(OCR_MARK in location for location in locations)
    return _merge_pair(first, last) + (OCR_MARK if has_ocr else "")


def get_range_start(location: str) -> str:
    """Return the first location in a range or list: "page 3" for "pages 3-5; page 7"."""
    first = re.split("; | to ", location.replace(OCR_MARK, "").strip().lower())[0]
    if match := _NUMBERED_LOCATION.fullmatch(first):
        return f"{match[1]} {match[2]}"
    return match[1] if (match := _TIMED_LOCATION.fullmatch(first)) else first


def _merge_pair(first: str, last: str) -> str:
    """Merge two locations into a range: "page 3" and "page 5" become "pages 3-5"."""
    wider, narrower = sorted((first, last), key=len)
    if f"{narrower}, ".startswith(f"{wider}, "):  # a section, and a row of a table in it
        return wider
    if (start := _TIMED_LOCATION.fullmatch(first)) and (end := _TIMED_LOCATION.fullmatch(last)):
        prefix, _, end_time = end[1].rpartition(" ")
        if prefix == start[1].rpartition(" ")[0] and not prefix.startswith("section"):
            return f"{start[1]}-{end[2] or end_time}"
    # Without a common range of the details, as in "slide 3, notes", merge the outer locations.
    outer_pair = (first.partition(", ")[0], last.partition(", ")[0])
    for pair in ((first, last), outer_pair):
        start, end = map(_NUMBERED_LOCATION.fullmatch, pair)
        if start and end and start[1] == end[1] and int(start[2]) <= int(end[2]):
            return pair[0] if pair[0] == pair[1] else f"{start[1]}s {start[2]}-{end[3] or end[2]}"
    return f"{first} to {last}"

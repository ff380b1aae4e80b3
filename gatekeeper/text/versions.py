"""Recognise version numbers and the release headings of changelogs, and order them."""

import re
from typing import TYPE_CHECKING, NamedTuple

from gatekeeper.text.lazy_patterns import compile_lazily

if TYPE_CHECKING:
    from packaging.version import Version

_UPSTREAM = (
    # A number without a dot is a version only in the heading of a Debian changelog.
    r"(?:\d{1,8}(?:\.\d{1,8}){1,3}|\d{1,8}(?=\S{0,40}\) \S{1,40}; urgency=))"
    r"(?:[-.~]?(?:alpha|beta|rc|dev|post|pre|a|b)\.?\d+\b|[-.~](?:alpha|beta|rc|dev|pre)\b)?"
)
# Debian adds an epoch before the upstream version, and a revision after it.
_VERSION = (
    rf"(?:(?P<epoch>\d):)?(?P<upstream>{_UPSTREAM})"
    r"(?P<suffix>(?:[+~]|\.?[a-z])[\w.+~]*(?<!\.))?(?P<revision>-[\w.+~-]*(?<!\.))?"
)
_VERSION_PATTERN = re.compile(rf"(?<![0-9A-Za-z./])v?{_VERSION}(?!\.?\d)", re.I | re.ASCII)
VERSION_WORD_PATTERN = re.compile(
    r"\b(?:versi|vers[ãõ]|releas|verz[eií]|wersj|sürüm|верси|версі|релиз|выпуск)\w*"
    r"|版本|バージョン|버전",
    re.I,
)
"""Matches "version" or "release" in the common languages."""
_HEADING_PATTERN = compile_lazily(
    rf"[#=* ]*(?P<prefix>(?:[A-Z]\.[\d.]+\s)?(?:[^\W\d][\w.+-]*\s){{0,3}})[\[(]?v?{_VERSION}[\])]?"
    r"(?:\(\S*\))?(?P<rest>(?:[\s:¶*].{0,100})?)",
    re.I,
)
_UNRELEASED_PATTERN = re.compile(r"unreleased|upcoming|in development|\bTBD\b", re.I)
_WORD_PATTERN = re.compile(r"[^\W\d_]{2,}")


class VersionKey(NamedTuple):
    """The sort key of a version."""

    epoch: int
    upstream: "Version"
    is_final: bool
    """False if `suffix` starts with "~", which Debian sorts before the version without it."""
    suffix: str
    """The rest of the upstream version, such as "+dfsg" or the letter of "2025b"."""
    revision: tuple[int, ...]


class ReleaseHeading(NamedTuple):
    """The line that starts the section of one version in a changelog."""

    version: VersionKey
    prefix: str
    """The words before the version, which may name the project."""
    is_released: bool
    is_explicit: bool
    """Whether a date, keyword or Debian's syntax distinguishes it from a section number."""


def find_release_versions(question: str) -> list[re.Match[str]]:
    """Return the numbers in `question` that may be versions of a release.

    "TLS 1.2" is not one, whereas "version 1.2", "1.2.3" and "between 1.2 and 1.4" may be.
    """
    matches = list(_VERSION_PATTERN.finditer(question))
    is_decimal = len(matches) == 1 and re.fullmatch(r"\d+\.\d+", matches[0][0])
    return [] if is_decimal and not VERSION_WORD_PATTERN.search(question) else matches


def parse_version(match: re.Match[str]) -> VersionKey:
    """Return the sort key of the version in a match from `find_release_versions`."""
    from packaging.version import Version

    upstream = Version(match["upstream"].replace("~", ""))
    revision = tuple(map(int, re.findall(r"\d{1,9}", match["revision"] or "")))
    epoch, suffix = int(match["epoch"] or 0), match["suffix"] or ""
    return VersionKey(epoch, upstream, not suffix.startswith("~"), suffix, revision)


def parse_release_heading(line: str, *, is_heading: bool) -> ReleaseHeading | None:
    """Return the release that `line` starts, or None.

    Args:
        line: One line of a document.
        is_heading: Whether its markup makes it a heading. Other lines need a date or a keyword.
    """
    # Imported lazily: every question is searched for versions, and few need the date parser.
    from gatekeeper.text.timestamps import find_timestamp

    if not (match := _HEADING_PATTERN.fullmatch(line.rstrip())):
        return None
    prefix, rest = match["prefix"], match["rest"]
    if not match["upstream"].isascii() or (not is_heading and line[0] in "* "):
        return None
    word_count = len(_WORD_PATTERN.findall(rest))
    is_dated = word_count <= 4 and find_timestamp(rest) is not None and not rest.endswith(".")
    is_explicit = (
        is_dated
        or "; urgency=" in rest
        or (not word_count and bool(VERSION_WORD_PATTERN.search(prefix)))
    )
    if not (is_explicit or is_heading):
        return None
    is_released = not _UNRELEASED_PATTERN.search(line)
    return ReleaseHeading(parse_version(match), prefix, is_released, is_explicit)

"""Parse Markdown without the parts that are not body text: front matter and embedded data."""

import io
import re
from collections.abc import Iterable, Iterator
from copy import deepcopy
from itertools import chain, islice

from gatekeeper.chunking.blocks import Block, parse_text_blocks
from gatekeeper.chunking.document import Document, Metadata
from gatekeeper.chunking.edited_lines import EditedLine, mark_if_edited
from gatekeeper.chunking.front_matter import parse_front_matter

_MAX_FRONT_MATTER_LINES = 2000
_YAML_KEY = re.compile(r"[\w\"'$@][^:\n]{0,100}(?::\w+)*[\"']?:(?:\s|$)")
_YAML_CONTINUATION = re.compile(r"[\s#\]}]|-\s")
_TITLE = re.compile(r"title:[ \t]+(?:\"(.+)\"|'(.+)'|([^\s|>#\"'](?:(?! #).)*))")
_BASE64_DATA = re.compile(r"(\bdata:[\w/+.;=-]{0,100};base64,)[\w+/=%-]{64,}")


def parse_markdown_blocks(lines: Iterable[str]) -> Iterator[Block]:
    """Parse `lines` lazily. A `title` in the front matter becomes the outermost heading."""
    front_matter, body = split_front_matter(lines)
    title_match = next(filter(None, map(_TITLE.match, front_matter)), None)
    title = "".join(title_match.groups("")).strip() if title_match else ""
    body = (mark_if_edited(line, remove_base64_data(line)) for line in body)
    skipped_chars = sum(
        len(line) + (line.removed_chars if isinstance(line, EditedLine) else 0)
        for line in front_matter
    )
    for block in parse_text_blocks(body, first_line=len(front_matter) + 1):
        if skipped_chars:
            block, skipped_chars = block._replace(skipped_chars=skipped_chars), 0
        if title and block.headings[:1] != (title,):
            yield block._replace(headings=(title, *block.headings))
        else:
            yield block


def remove_base64_data(text: str) -> str:
    """Return `text` with an ellipsis for the payload of each long data URI."""
    return _BASE64_DATA.sub(r"\1…", text) if ";base64," in text else text


def split_front_matter(lines: Iterable[str]) -> tuple[list[str], Iterator[str]]:
    """Return the lines of the YAML front matter, with its delimiters, and the remaining lines.

    Text between two horizontal rules is not front matter unless it is a valid YAML mapping.
    """
    remaining = iter(lines)
    consumed = list(islice(remaining, 1))
    if consumed and consumed[0].rstrip() == "---":
        for line in islice(remaining, _MAX_FRONT_MATTER_LINES):
            consumed.append(line)
            if line.rstrip() in ("---", "...") and any(map(_YAML_KEY.match, consumed)):
                if parse_front_matter("".join(consumed[1:-1])) is None:
                    break
                return consumed, remaining
            if not _YAML_KEY.match(line) and not _YAML_CONTINUATION.match(line):
                break
    return [], chain(consumed, remaining)


def read_front_matter(lines: Iterable[str]) -> Metadata:
    """Return the metadata in the front matter of the Markdown `lines`."""
    front_matter, _ = split_front_matter(lines)
    return deepcopy(parse_front_matter("".join(front_matter[1:-1])) or {}) if front_matter else {}


def read_document_front_matter(document: Document) -> Metadata:
    """Return the metadata in the front matter of `document`, if its text is Markdown."""
    if not document.text.startswith("---"):
        return {}
    lines = io.StringIO(document.text, newline="\n").readlines()
    return read_front_matter(lines) if has_markdown_body(lines) else {}


def has_markdown_body(lines: Iterable[str]) -> bool:
    """Return whether anything but YAML follows the front matter, unlike in a YAML stream."""
    front_matter, body = split_front_matter(lines)
    content_lines = (line for line in body if line.strip() and not line.startswith("#"))
    return not front_matter or not _YAML_KEY.match(next(content_lines, "key:"))

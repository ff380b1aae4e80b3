"""The caption line of a passage: its citation label, its document and its headings."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence

from gatekeeper.chunking.chunk import Chunk
from gatekeeper.prompting.excerpt import MAX_NAME_CHARS, Excerpt
from gatekeeper.text.terms import extract_terms

_SAME_SOURCE = "same source"
_MAX_HEADINGS = 3


def build_source_names(chunks: Iterable[Chunk]) -> dict[str, str]:
    """Map the source of each of `chunks` to a name that no other of these sources has.

    The name is the title or file name. Where that collides, the shortest distinct end of the path
    replaces a file name or follows a title.
    """
    sources_by_name: defaultdict[str, set[str]] = defaultdict(set)
    for chunk in chunks:
        sources_by_name[chunk.document_name[:MAX_NAME_CHARS]].add(chunk.source)
    names = {}
    for name, sources in sources_by_name.items():
        if len(sources) == 1:
            names[sources.pop()] = name
            continue
        paths = {source: re.split(r"[/\\]", source) for source in sources}
        max_depth = max(map(len, paths.values()))
        for depth in range(1, max_depth + 1):
            suffixes = {source: "/".join(parts[-depth:]) for source, parts in paths.items()}
            if len(set(suffixes.values())) == len(sources):
                break
        for source, suffix in suffixes.items():
            names[source] = suffix if name in suffix else f"{name} ({suffix})"
    return names


def format_caption(name: str, chunk: Chunk, headings: Sequence[str]) -> str:
    """Return `name > heading > heading` on one line, for a passage of the document of `chunk`."""
    if chunk.alias and chunk.alias.casefold() not in name.casefold():
        name += f" (mentions {chunk.alias[:MAX_NAME_CHARS]})"
    if headings and _is_repeated_name(headings[0], chunk):
        headings = headings[1:]
    parts = [name, *(heading[:MAX_NAME_CHARS] for heading in headings[-_MAX_HEADINGS:])]
    return " ".join(" > ".join(dict.fromkeys(parts)).split())


def abbreviate_name(name: str, excerpt: Excerpt, previous: Excerpt | None) -> str:
    """Return "same source" for a long `name` that the `previous` excerpt's caption has given."""
    is_same_source = previous and previous.region.chunk.source == excerpt.region.chunk.source
    return _SAME_SOURCE if is_same_source and len(name) > 2 * len(_SAME_SOURCE) else name


def choose_label_prefix(chunks: Sequence[Chunk]) -> str:
    """Return a prefix with which no bracketed number in `chunks` can be mistaken for a label."""
    text = "\n".join(f"{chunk.source} {chunk.subject} {chunk.text}" for chunk in chunks)
    digit_count = max(2, len(str(len(chunks))))
    used = set(re.findall(rf"\[(S*)\d{{1,{digit_count}}}\]", text))
    return next("S" * length for length in range(len(used) + 1) if "S" * length not in used)


def _is_repeated_name(heading: str, chunk: Chunk) -> bool:
    terms = set(extract_terms(heading))
    return bool(terms) and terms <= set(extract_terms(chunk.document_name.replace(".", " ")))

"""Sort the sources that a caller passes into inline sources and paths."""

import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from gatekeeper.chunking.document import Metadata, is_scalar
from gatekeeper.errors import InputError
from gatekeeper.indexing.changes import InlineSource
from gatekeeper.readers.files import resolve_path

Source = InlineSource | str | os.PathLike[str]
"""An inline source, or the path of a file or directory."""


def get_root_ids(roots: Iterable[Path]) -> list[str]:
    """Return the `roots` that are valid Unicode, as strings."""
    return [str(root) for root in roots if is_scalar(str(root))]


def partition_sources(
    sources: Iterable[Source], metadata: Metadata
) -> tuple[dict[str, InlineSource], list[Path]]:
    """Return the inline sources by id, with `metadata` under their own, and the absolute paths."""
    inline_sources: dict[str, InlineSource] = {}
    roots = []
    for source in sources:
        if isinstance(source, InlineSource):
            if metadata:
                source = replace(source, metadata={**metadata, **source.metadata})
            if inline_sources.setdefault(source.id, source) != source:
                raise InputError(f"Two documents have the id {source.id!r}. Use unique ids.")
        elif isinstance(source, str | os.PathLike):
            roots.append(resolve_path(source))
        else:
            raise InputError(
                f"Cannot index a source of type {type(source).__name__}. Pass paths or Documents."
            )
    return inline_sources, roots

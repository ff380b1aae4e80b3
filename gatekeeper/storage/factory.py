"""Choose the storage backend from the index location."""

import os
import re
from pathlib import Path

from gatekeeper.chunking.document import convert_path
from gatekeeper.chunking.front_matter import parse_reserved_names
from gatekeeper.errors import InputError, require_extra
from gatekeeper.settings import Settings
from gatekeeper.storage.base import Store
from gatekeeper.storage.sqlite.store import SqliteStore

# Matches any URL, a libpq `password=` string, and a URL whose `//` was collapsed by `Path`.
_CONNECTION_STRING = re.compile(
    r"\s*([a-z][a-z0-9+.-]+://|postgres(ql)?:/|(.*\s)?password\s*=)", re.IGNORECASE
)


def open_store(index: str | os.PathLike[str] | None, settings: Settings) -> Store:
    """Return the store for an index, without reading or creating anything yet.

    Args:
        index: A directory or a `postgresql://` URL.
        settings: Supplies `reserved_metadata`, and the location if `index` is None.

    Raises:
        InputError: `index` is a malformed or unsupported connection string.
        MissingExtraError: `index` is a URL and the `postgres` extra is not installed.
    """
    store = _create_store(convert_path(index or settings.index, "index"))
    store.metadata.reserved_names = parse_reserved_names(settings.reserved_metadata)
    return store


def _create_store(location: str) -> Store:
    if location.startswith(("postgresql://", "postgres://")):
        with require_extra("postgres", "An index in PostgreSQL"):
            from gatekeeper.storage.postgres.store import PostgresStore

        return PostgresStore(location)
    # Treating it as a directory name would expose its password in paths and messages.
    if _CONNECTION_STRING.match(location):
        raise InputError("index must be a directory, or a postgresql:// URL passed as a string.")
    return SqliteStore(Path(location).expanduser().resolve())

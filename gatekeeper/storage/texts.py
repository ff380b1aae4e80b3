"""Read whole documents back from their stored chunks."""

from functools import cached_property
from typing import Any

from gatekeeper.chunking.chunk import Chunk
from gatekeeper.chunking.region import get_gap
from gatekeeper.storage.database import Database
from gatekeeper.storage.layouts import NEW_LINE_SUFFIX, deserialize_chunk
from gatekeeper.storage.records import ChunkIdSet


class DocumentTexts:
    """The text of indexed sources. A source is a document, or a JSON Lines record in one."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def get_openings(self, allowed_ids: ChunkIdSet | None) -> dict[str, Chunk]:
        """Map document ids to their first chunk, if it is in `allowed_ids` and not in a record."""
        condition, parameters = self._database.build_id_condition("chunks.id", allowed_ids)
        sql = (
            "SELECT documents.id, text, layout FROM documents CROSS JOIN chunks "
            f"WHERE document = key AND ordinal = 0 AND part IS NULL{condition}"
        )
        rows = sorted(map(tuple, self._database.execute(sql, *parameters)))
        return {name: deserialize_chunk(name, None, text, layout) for name, text, layout in rows}

    def open_source(self, document_id: str, source: str) -> "SourceReader":
        """Return a reader of `source`, which is in the document `document_id`."""
        return SourceReader(self._database, document_id, source)


class SourceReader:
    """Reads the chunks of `source`: the document `document_id`, or a JSON Lines record in it."""

    def __init__(self, database: Database, document_id: str, source: str) -> None:
        self._database, self._document_id = database, document_id
        self._record_id = source[len(document_id) + 1 :]

    @cached_property
    def chunk_ids(self) -> list[int]:
        """The id of each chunk, in document order."""
        return [row[0] for row in self._select_chunks("id")]

    def read_texts(self) -> list[str]:
        """Return the text of each chunk, and set `chunk_ids` from the same query."""
        rows = self._select_chunks("id, text")
        self.chunk_ids = [row[0] for row in rows]
        return [row[1] for row in rows]

    def read_joined_text(self) -> str:
        """Return the text of the source, with its original line numbers."""
        # Most chunks of a log start a new line. Skipping their layouts is several times faster.
        columns = (
            "text, CASE WHEN ordinal = 0 OR substr(layout, length(layout)) != ? THEN layout END"
        )
        rows = self._select_chunks(columns, NEW_LINE_SUFFIX)
        pieces: list[str] = []
        previous = None
        for text, layout in rows:
            chunk = deserialize_chunk(self._document_id, None, text, layout) if layout else None
            if chunk is None:
                gap = "\n"
            elif not pieces:
                gap = "\n" * (chunk.first_line - 1)
            else:
                gap = get_gap(chunk, previous) if chunk.gap is None else chunk.gap
            pieces += (gap, text)
            previous = chunk
        return "".join(pieces)

    def _select_chunks(self, columns: str, *column_parameters: object) -> list[Any]:
        """Return the SQL expressions `columns` for each chunk, in document order."""
        sql = (
            f"SELECT {columns} FROM chunks WHERE document = (SELECT key FROM documents "
            "WHERE id = ?) AND coalesce(part, '') = ? ORDER BY ordinal"
        )
        return self._database.execute(sql, *column_parameters, self._document_id, self._record_id)

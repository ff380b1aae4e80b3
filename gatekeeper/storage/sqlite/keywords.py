"""Keyword search with SQLite's FTS5 extension."""

import json
import zlib
from collections.abc import Iterator, Sequence

from gatekeeper.storage.database import Clause
from gatekeeper.storage.keywords import HashedPhrase, KeywordIndex, join_term_hashes
from gatekeeper.storage.records import ChunkIdSet

_READ_BATCH_SIZE = 1_000
# Negative for raw DEFLATE. A small window and hash table make each chunk's setup fast.
_DEFLATE_WINDOW_BITS = -13
_DEFLATE_MEMORY_LEVEL = 5
# It passes the column `terms` to FTS5 as it is, which suits only the hashes that format 1 stores.
_FORMAT_1_TRIGGER = "chunk_removed"


class SqliteKeywordIndex(KeywordIndex):
    """A `KeywordIndex` on the FTS5 table `keywords`.

    FTS5 needs a chunk's exact terms to delete it, so the column `terms` keeps them.
    """

    def encode_terms(self, terms: Sequence[str], text: str) -> bytes:
        """Compress `terms` with `text`, which contains most of them, as the preset dictionary."""
        compressor = zlib.compressobj(
            wbits=_DEFLATE_WINDOW_BITS,
            memLevel=_DEFLATE_MEMORY_LEVEL,
            zdict=_build_dictionary(text),
        )
        return compressor.compress(" ".join(terms).encode()) + compressor.flush()

    def add_chunks(self, *, after_id: int) -> None:
        """Insert the chunks whose id exceeds `after_id` into the FTS5 table."""
        self._database.execute(f"DROP TRIGGER IF EXISTS {_FORMAT_1_TRIGGER}")
        sql = "INSERT INTO keywords (rowid, terms) VALUES (?, ?)"
        self._database.execute_many(sql, self._read_term_hashes("id > ?", [(after_id,)]))

    def remove_chunks(self, condition: str, parameter_rows: Sequence[Sequence[object]]) -> None:
        """Delete the chunks that meet `condition` from the FTS5 table, unless a trigger will."""
        database = self._database
        if not database.execute("SELECT 1 FROM sqlite_master WHERE name = ?", _FORMAT_1_TRIGGER):
            sql = "INSERT INTO keywords (keywords, rowid, terms) VALUES ('delete', ?, ?)"
            database.execute_many(sql, self._read_term_hashes(condition, parameter_rows))

    def merge_segments(self) -> None:
        """Merge the FTS5 segments, which until then retain the term hashes of removed chunks."""
        self._database.execute("INSERT INTO keywords (keywords) VALUES ('optimize')")

    def count_chunks(self) -> int:
        """Return the number of rows in the `chunks` table."""
        return int(self._database.fetch_value("SELECT count(*) FROM chunks"))

    def _read_term_hashes(
        self, condition: str, parameter_rows: Sequence[Sequence[object]]
    ) -> Iterator[tuple[int, str]]:
        """Yield the id and joined term hashes of each chunk that meets `condition`."""
        database = self._database
        id_sql = f"SELECT id FROM chunks WHERE {condition}"
        # FTS5 writes a new segment whenever an id is lower than the previous one.
        ids = sorted(
            row[0] for values in parameter_rows for row in database.execute(id_sql, *values)
        )
        sql = f"SELECT id, terms, text FROM chunks WHERE id {database.in_list} ORDER BY id"
        for start in range(0, len(ids), _READ_BATCH_SIZE):
            rows = database.execute(sql, ids[start : start + _READ_BATCH_SIZE])
            yield from ((row[0], _decode_term_hashes(*row[1:])) for row in rows)

    def _find_known_hashes(self, hashes: Sequence[str], allowed_ids: ChunkIdSet | None) -> set[str]:
        condition, parameters = self._database.build_id_condition("keywords.rowid", allowed_ids)
        sql = (
            "SELECT value FROM json_each(?) WHERE EXISTS "
            f"(SELECT 1 FROM keywords WHERE keywords MATCH value{condition})"
        )
        return {row[0] for row in self._database.execute(sql, json.dumps(hashes), *parameters)}

    def _build_match_query(
        self,
        phrases: Sequence[HashedPhrase],
        allowed_ids: ChunkIdSet | None,
        any_of: Sequence[str] = (),
    ) -> Clause:
        expressions = [f'"{" ".join(phrase)}"' for phrase in phrases]
        if any_of:
            expressions.append(f"({' OR '.join(any_of)})")
        condition, parameters = self._database.build_id_condition("rowid", allowed_ids)
        sql = f"SELECT rowid FROM keywords WHERE keywords MATCH ?{condition}"
        return sql, (" AND ".join(expressions), *parameters)

    def _rank_chunks(
        self,
        phrases: Sequence[HashedPhrase],
        any_of: Sequence[str],
        limit: int,
        allowed_ids: ChunkIdSet | None,
    ) -> list[int]:
        query = self._build_match_query(phrases, allowed_ids, any_of)
        return self._fetch_top_ids(query, "bm25(keywords)", limit)


def _decode_term_hashes(stored_terms: str | bytes, text: str) -> str:
    if isinstance(stored_terms, str):  # Format 1
        return stored_terms
    decompressor = zlib.decompressobj(_DEFLATE_WINDOW_BITS, _build_dictionary(text))
    return join_term_hashes(decompressor.decompress(stored_terms).decode().split())


def _build_dictionary(text: str) -> bytes:
    """Lowercase only ASCII letters, so that the result is the same in every Unicode version."""
    return text.encode().lower()

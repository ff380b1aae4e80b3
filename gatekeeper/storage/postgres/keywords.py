"""Keyword search on a postings table, with the same BM25 formula as SQLite's FTS5.

Term hashes consist of hex digits, so they are safe to interpolate into SQL.
"""

from collections.abc import Sequence

from gatekeeper.storage.database import Clause
from gatekeeper.storage.keywords import HashedPhrase, KeywordIndex, join_term_hashes
from gatekeeper.storage.postgres.schema import TERM_COUNT_SQL, TERM_ID_SQL
from gatekeeper.storage.records import ChunkIdSet

_BM25_K1 = 1.2
_BM25_B = 0.75
_MIN_IDF = 1e-6
# More joins make planning slow. Further terms are checked against the column `chunks.terms`.
_MAX_JOINED_TERMS = 4
_BM25_SQL = (
    f"greatest(ln((chunk_count - match_count + 0.5) / (match_count + 0.5)), {_MIN_IDF}) "
    "* occurrences "
    f"/ (occurrences + {_BM25_K1} * (1 - {_BM25_B} + {_BM25_B} * length / mean_length))"
)
_TOTALS_SQL = (
    "SELECT chunks::float8 AS chunk_count, tokens::float8 / greatest(chunks, 1) AS mean_length "
    "FROM totals"
)


class PostgresKeywordIndex(KeywordIndex):
    """A `KeywordIndex` on the tables `postings` and `totals`."""

    def encode_terms(self, terms: Sequence[str], text: str) -> str:
        """Return the hashes of `terms` as a string, in which SQL finds phrases. Ignores `text`."""
        return join_term_hashes(terms)

    def remove_chunks(self, condition: str, parameter_rows: Sequence[Sequence[object]]) -> None:
        """Do nothing: the trigger `chunks_removed` deletes the postings."""

    def add_chunks(self, *, after_id: int) -> None:
        """Insert postings for the chunks whose id exceeds `after_id`, and update the totals."""
        self._database.execute(
            f"INSERT INTO postings SELECT term, id, occurrences, {TERM_COUNT_SQL} FROM chunks, "
            f"LATERAL (SELECT {TERM_ID_SQL} AS term, count(*) AS occurrences "
            "FROM string_to_table(terms, ' ') AS token GROUP BY 1) AS term_counts "
            "WHERE id > ? ORDER BY term, id",
            after_id,
        )
        self._database.execute(
            "UPDATE totals SET (chunks, tokens) = (SELECT totals.chunks + count(*), "
            f"tokens + coalesce(sum({TERM_COUNT_SQL}), 0) FROM chunks WHERE id > ?)",
            after_id,
        )

    def count_chunks(self) -> int:
        """Return the chunk count from the `totals` table."""
        return int(self._database.fetch_value("SELECT chunks FROM totals"))

    def _find_known_hashes(self, hashes: Sequence[str], allowed_ids: ChunkIdSet | None) -> set[str]:
        condition, parameters = self._database.build_id_condition("chunk", allowed_ids)
        # LIMIT keeps this one index lookup for each term, where EXISTS may scan all postings.
        sql = (
            "SELECT token FROM string_to_table(?, ' ') AS token, LATERAL "
            f"(SELECT FROM postings WHERE term = {TERM_ID_SQL}{condition} LIMIT 1) AS posting"
        )
        return {row[0] for row in self._database.execute(sql, " ".join(hashes), *parameters)}

    def _build_match_query(
        self, phrases: Sequence[HashedPhrase], allowed_ids: ChunkIdSet | None
    ) -> Clause:
        id_condition, parameters = self._database.build_id_condition("chunk", allowed_ids)
        condition = _build_phrase_condition(phrases) + id_condition
        return f"SELECT chunk FROM postings AS posting WHERE {condition}", parameters

    def _rank_chunks(
        self,
        phrases: Sequence[HashedPhrase],
        any_of: Sequence[str],
        limit: int,
        allowed_ids: ChunkIdSet | None,
    ) -> list[int]:
        # Count matches before filtering, because a phrase's IDF is over the whole index.
        hits_sql = " UNION ALL ".join(
            f"SELECT {index} AS phrase_index, *, (count(*) OVER ())::float8 AS match_count "
            f"FROM ({_build_occurrence_query(phrase)}) AS matches"
            for index, phrase in enumerate([*phrases, *([term_hash] for term_hash in any_of)])
        )
        having = f"count(*) FILTER (WHERE phrase_index < {len(phrases)}) = {len(phrases)}"
        if any_of:
            having += f" AND max(phrase_index) >= {len(phrases)}"
        id_condition, parameters = self._database.build_id_condition("chunk", allowed_ids)
        sql = (
            f"SELECT chunk FROM ({hits_sql}) AS hits, ({_TOTALS_SQL} LIMIT 1) AS totals "
            f"WHERE true{id_condition} GROUP BY chunk HAVING {having}"
        )
        # Round to float32, so that the summation order cannot break a tie.
        return self._fetch_top_ids((sql, parameters), f"sum({_BM25_SQL})::real DESC, chunk", limit)


def _build_phrase_condition(phrases: Sequence[HashedPhrase]) -> str:
    """Return SQL that selects one `posting` row for each chunk that contains all `phrases`."""
    hashes = list(dict.fromkeys(term_hash for phrase in phrases for term_hash in phrase))
    joined_hashes = hashes[:_MAX_JOINED_TERMS]
    conditions = [f"posting.term = {int(joined_hashes[0], 16)}"]
    conditions += [
        f"EXISTS (SELECT FROM postings WHERE term = {int(term_hash, 16)} AND chunk = posting.chunk)"
        for term_hash in joined_hashes[1:]
    ]
    if unchecked_phrases := [text for text in map(" ".join, phrases) if text not in joined_hashes]:
        contains_all = " AND ".join(f"strpos(terms, '{text}') > 0" for text in unchecked_phrases)
        conditions.append(
            f"EXISTS (SELECT FROM chunks WHERE id = posting.chunk AND {contains_all})"
        )
    return " AND ".join(conditions)


def _build_occurrence_query(phrase: HashedPhrase) -> str:
    """Return a query for the id, occurrence count and length of each chunk with `phrase`."""
    occurrences = "occurrences"
    if len(phrase) > 1:
        text = " ".join(phrase)
        occurrences = (
            f"(SELECT (octet_length(terms) - octet_length(replace(terms, '{text}', ''))) "
            f"/ {len(text)} FROM chunks WHERE id = posting.chunk) AS occurrences"
        )
    condition = _build_phrase_condition([phrase])
    return f"SELECT chunk, {occurrences}, length FROM postings AS posting WHERE {condition}"

"""BM25 and phrase search, with the work per query bounded regardless of the index size."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from functools import lru_cache
from hashlib import blake2b

from gatekeeper.storage.database import Clause, Database
from gatekeeper.storage.records import ChunkIdSet

HashedPhrase = Sequence[str]
"""The hashes of consecutive terms."""
# Ranking time is linear in the number of matching chunks, and common terms have a low IDF anyway.
_MAX_RANKED_CHUNKS = 20_000
_MAX_RANKED_PHRASE_CHUNKS = 2_000


@lru_cache(maxsize=200_000)
def hash_term(term: str) -> str:
    """Hash `term` to ten hex digits, which a database cannot split or parse as query syntax."""
    return blake2b(term.encode(), digest_size=5).hexdigest()


def join_term_hashes(terms: Iterable[str]) -> str:
    """Return the hashes of `terms`, separated by spaces."""
    return " ".join(map(hash_term, terms))


class KeywordIndex(ABC):
    """An inverted index over the hashed terms of all chunks.

    Every search is limited to the chunks in `allowed_ids`; None allows all chunks.
    """

    def __init__(self, database: Database) -> None:
        self._database = database
        self._generation_and_chunk_count = "", 0

    @abstractmethod
    def encode_terms(self, terms: Sequence[str], text: str) -> str | bytes:
        """Return the value of the column `terms` for a chunk with `terms` and `text`."""

    @abstractmethod
    def add_chunks(self, *, after_id: int) -> None:
        """Index the chunks whose id exceeds `after_id`."""

    @abstractmethod
    def remove_chunks(self, condition: str, parameter_rows: Sequence[Sequence[object]]) -> None:
        """Remove chunks from the keyword index, before the same transaction deletes their rows.

        Args:
            condition: An SQL condition on the `chunks` table.
            parameter_rows: One row of parameters for each evaluation of `condition`.
        """

    @abstractmethod
    def count_chunks(self) -> int:
        """Return the number of indexed chunks."""

    @abstractmethod
    def _build_match_query(
        self, phrases: Sequence[HashedPhrase], allowed_ids: ChunkIdSet | None
    ) -> Clause:
        """Build a query for the ids of the chunks that contain all `phrases`."""

    @abstractmethod
    def _rank_chunks(
        self,
        phrases: Sequence[HashedPhrase],
        any_of: Sequence[str],
        limit: int,
        allowed_ids: ChunkIdSet | None,
    ) -> list[int]:
        """Rank by BM25 the chunks with all `phrases` and, unless it is empty, one of `any_of`."""

    @abstractmethod
    def _find_known_hashes(self, hashes: Sequence[str], allowed_ids: ChunkIdSet | None) -> set[str]:
        """Return those of `hashes` that occur in a chunk, with one query."""

    def find_known_terms(self, terms: Sequence[str], allowed_ids: ChunkIdSet | None) -> set[str]:
        """Return those of `terms` that occur in at least one chunk of `allowed_ids`."""
        # Most of these terms are spelling candidates, which would evict real terms from the cache.
        terms_by_hash = {hash_term.__wrapped__(term): term for term in terms}
        known_hashes = self._find_known_hashes(list(terms_by_hash), allowed_ids) if terms else ()
        return {terms_by_hash[term_hash] for term_hash in known_hashes}

    def search_bm25(
        self, terms: Sequence[str], limit: int, allowed_ids: ChunkIdSet | None
    ) -> list[int]:
        """Return the ids of up to `limit` chunks that contain any of `terms`, best first."""
        rare_hashes, common_hashes = self._partition_by_frequency(terms, _MAX_RANKED_CHUNKS)
        chunk_ids = self._rank_chunks((), rare_hashes, limit, allowed_ids) if rare_hashes else []
        # Common terms match too many chunks to rank. Fill up with the newest chunks that contain
        # all of them, then the rarer half of them, and so on.
        while common_hashes and len(chunk_ids) < limit:
            phrases = [[term_hash] for term_hash in common_hashes]
            newest_ids = self._find_newest_matches(phrases, limit, allowed_ids)
            chunk_ids = list(dict.fromkeys(chunk_ids + newest_ids))
            common_hashes = common_hashes[: len(common_hashes) // 2]
        return chunk_ids[:limit]

    def match_phrases(
        self,
        phrases: Sequence[Sequence[str]],
        limit: int,
        allowed_ids: ChunkIdSet | None,
        preferred_terms: Sequence[str] = (),
    ) -> tuple[list[int], int]:
        """Find the chunks that contain all `phrases`.

        Args:
            phrases: Sequences of consecutive terms. An empty phrase matches nothing.
            limit: The maximum number of ids to return.
            allowed_ids: The chunks to search, or None for all.
            preferred_terms: Optional terms that raise a chunk's rank if more than `limit` match.

        Returns:
            The chunk ids, and the total number of matches, capped at 20,000. The ids are in
            BM25 order, or newest first if a phrase is too common to rank.
        """
        if not phrases or not all(phrases):
            return [], 0
        hashed_phrases = [list(map(hash_term, phrase)) for phrase in phrases]
        match_count = self._count_matches(hashed_phrases, _MAX_RANKED_CHUNKS, allowed_ids)
        if not match_count:
            return [], 0
        max_chunks = _MAX_RANKED_PHRASE_CHUNKS
        if self._is_large() and any(
            self._count_matches([phrase], max_chunks + 1) > max_chunks for phrase in hashed_phrases
        ):
            return self._find_newest_matches(hashed_phrases, limit, allowed_ids), match_count
        preferred_hashes: list[str] = []
        if match_count > limit:
            preferred_hashes, _ = self._partition_by_frequency(preferred_terms, max_chunks)
        # Every match contains the first phrase's first term, so preferred terms stay optional.
        any_of = [hashed_phrases[0][0], *preferred_hashes] if preferred_hashes else []
        return self._rank_chunks(hashed_phrases, any_of, limit, allowed_ids), match_count

    def find_documents_with_phrase(
        self, phrase: Sequence[str], allowed_ids: ChunkIdSet | None
    ) -> list[str]:
        """Return the distinct sources (`ID` or `FILE#ID`) of up to 2,000 chunks with `phrase`."""
        match_sql, parameters = self._build_match_query([list(map(hash_term, phrase))], allowed_ids)
        sql = (
            "SELECT DISTINCT documents.id || coalesce('#' || part, '') FROM chunks "
            f"JOIN documents ON document = key WHERE chunks.id IN ({match_sql} LIMIT ?)"
        )
        rows = self._database.execute(sql, *parameters, _MAX_RANKED_PHRASE_CHUNKS)
        return [row[0] for row in rows]

    def _partition_by_frequency(
        self, terms: Iterable[str], max_chunks: int
    ) -> tuple[list[str], list[str]]:
        """Return the hashes of the rarest terms, with up to `max_chunks` matches, and the rest."""
        hashes = list(dict.fromkeys(map(hash_term, terms)))
        if not self._is_large():
            return hashes, []
        counts = {
            term_hash: self._count_matches([[term_hash]], max_chunks + 1) for term_hash in hashes
        }
        rare_hashes: list[str] = []
        common_hashes: list[str] = []
        total_count = 0
        for term_hash in sorted(filter(counts.__getitem__, hashes), key=counts.__getitem__):
            total_count += counts[term_hash]
            (rare_hashes if total_count <= max_chunks else common_hashes).append(term_hash)
        return rare_hashes, common_hashes

    def _is_large(self) -> bool:
        """Return whether the index has too many chunks to rank them all."""
        generation = self._database.get_property("generation")
        if self._generation_and_chunk_count[0] != generation:
            self._generation_and_chunk_count = generation, self.count_chunks()
        return self._generation_and_chunk_count[1] > _MAX_RANKED_CHUNKS

    def _count_matches(
        self, phrases: Sequence[HashedPhrase], max_count: int, allowed_ids: ChunkIdSet | None = None
    ) -> int:
        match_sql, parameters = self._build_match_query(phrases, allowed_ids)
        sql = f"SELECT count(*) FROM ({match_sql} LIMIT ?) AS matches"
        return int(self._database.fetch_value(sql, *parameters, max_count))

    def _find_newest_matches(
        self, phrases: Sequence[HashedPhrase], limit: int, allowed_ids: ChunkIdSet | None
    ) -> list[int]:
        return self._fetch_top_ids(self._build_match_query(phrases, allowed_ids), "1 DESC", limit)

    def _fetch_top_ids(self, query: Clause, order_by: str, limit: int) -> list[int]:
        sql, parameters = query
        rows = self._database.execute(f"{sql} ORDER BY {order_by} LIMIT ?", *parameters, limit)
        return [row[0] for row in rows]

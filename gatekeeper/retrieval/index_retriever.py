"""Hybrid search over an index: dense and BM25 rankings combined by reciprocal rank fusion."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from gatekeeper.chunking.chunk import Chunk, find_main_languages
from gatekeeper.errors import StoreError
from gatekeeper.results import Query
from gatekeeper.retrieval.dense_search import DenseSearch
from gatekeeper.retrieval.fusion import fuse_chunks, fuse_rankings
from gatekeeper.retrieval.index_reader import IndexReader
from gatekeeper.retrieval.named_documents import find_named_documents
from gatekeeper.retrieval.vector_selection import MAX_QUERY_TERMS
from gatekeeper.scoring.scorer import CandidateOrder, ScoredChunk
from gatekeeper.settings import Settings
from gatekeeper.storage.base import Store
from gatekeeper.storage.embedders import IndexEmbedders
from gatekeeper.storage.freshness import (
    select_files_to_refresh,
)
from gatekeeper.storage.records import ChunkIdSet, DocumentFilter, DocumentRecord
from gatekeeper.text.stemming import extract_query_terms
from gatekeeper.text.terms import (
    extract_terms,
    is_identifier,
    remove_known_words,
    split_words,
)

_LANGUAGE_DEPTH = 8
# Disambiguation runs if at least _MIN_NEAR_DUPLICATES of the top chunks are near-duplicates.
_DISAMBIGUATION_DEPTH = 6
_MIN_NEAR_DUPLICATES = 2


class IndexRetriever(IndexReader):
    """A `Retriever` over the indexed documents that match a filter. Create one for each query.

    Create and use it inside one `run_in_snapshot` call if the index may be written meanwhile.
    """

    stage_name = "search"
    candidate_order: CandidateOrder = "ranked"

    def __init__(
        self,
        store: Store,
        embedders: IndexEmbedders,
        settings: Settings,
        document_filter: DocumentFilter,
        *,
        parent_ids: ChunkIdSet | None = None,
        reindex_files: Callable[[list[DocumentRecord]], list[str]] | None = None,
    ) -> None:
        """Resolve the filter to a set of chunk ids.

        Args:
            store: The index.
            embedders: The embedding models of the index.
            settings: Supplies `search`, `candidates` and `check_files`.
            document_filter: The documents to search.
            parent_ids: The chunk ids of an enclosing search, which restrict the filter further.
            reindex_files: Called by `retrieve_chunks` with the edited files that the search hit.
                It reindexes them and returns any warnings.
        """
        self._embedders = embedders
        self.external_embedder = embedders.external
        self._reindex_files = reindex_files
        super().__init__(store, settings, document_filter, parent_ids)

    def _reset_state(self) -> None:
        """Resolve the filter again, and discard everything loaded from the index."""
        super()._reset_state()
        self._dense_search = DenseSearch(
            self._store, self._embedders, is_standalone=self._settings.search == "dense"
        )
        self._hybrid_results: dict[tuple[str, int], list[Chunk]] = {}

    @property
    def is_empty(self) -> bool:
        """Whether the filter excludes every chunk."""
        return self._allowed_ids is not None and not len(self._allowed_ids)

    def retrieve_chunks(self, query: Query) -> list[Chunk]:
        """Return up to `settings.candidates` chunks for `query`, best first.

        If the search hits small files that were edited, it reindexes them and runs again. If the
        index is locked or read-only, it reads them into memory instead.
        """
        if self.is_empty:
            return []
        chunks = self._search_query(query)
        if self._reindex_files and (edited_files := select_files_to_refresh(self.file_states)):
            warnings: list[str] | None
            with self._store.snapshots.suspend_snapshot():
                try:
                    warnings = self._reindex_files(edited_files)
                except StoreError:
                    warnings = None
            self._reset_state()
            self.warnings += warnings or []
            chunks = self._search_query(query)
            if warnings is None:
                for record in select_files_to_refresh(self.file_states):
                    hits = self._hits_by_record[record]
                    self._edited_files.read_file(record, hits, self._settings)
                self._loaded_chunks.clear()
                self._hybrid_results.clear()
                chunks = self._search_query(query)
        return chunks

    def _search_query(self, query: Query) -> list[Chunk]:
        """Search for `query`, fused for a follow-up with a search that adds the turn before."""
        limit = self._settings.candidates
        if self._settings.search == "dense":
            chunks = self.find_similar_chunks(query.search_text, limit)
            return self._add_edited_chunks(chunks, extract_terms(query.search_text), limit)
        chunks = self.search_candidates(query.search_text, limit=limit)
        if not query.previous_question:
            return chunks
        extended = self.search_hybrid(f"{query.previous_question} {query.search_text}", limit=limit)
        return fuse_chunks(chunks, extended)[:limit]

    def get_empty_filter_reason(self) -> str | None:
        """Return a message that names the filter if it excludes every document, else None."""
        return f"No document matches the filter {self._document_filter}." if self.is_empty else None

    def set_ranking(self, scored_chunks: Sequence[ScoredChunk]) -> None:
        """Ignore `scored_chunks`, because the index ranks later searches itself."""

    def search_candidates(self, question: str, *, limit: int) -> list[Chunk]:
        """Return up to `limit` chunks from `search_hybrid`, with near-duplicates disambiguated.

        If the top chunks are near-duplicates, such as one clause in many contracts, the copies in
        the documents that `question` names are moved to the front.
        """
        chunks = self.search_hybrid(question, limit=limit)
        top_chunks = chunks[:_DISAMBIGUATION_DEPTH]
        near_duplicates = [
            chunk
            for chunk in top_chunks
            if sum(map(chunk.is_near_duplicate, top_chunks)) >= _MIN_NEAR_DUPLICATES
        ]
        if not near_duplicates:
            return chunks
        promoted = {
            chunk.key: chunk for chunk in self._search_named_documents(question, near_duplicates)
        }
        remaining = (chunk for chunk in chunks if chunk.key not in promoted)
        return [*promoted.values(), *remaining][:limit]

    def search_hybrid(self, question: str, *, limit: int) -> list[Chunk]:
        """Return the top `limit` chunks of the fused dense and BM25 rankings for `question`."""
        if (question, limit) not in self._hybrid_results:
            self._hybrid_results[question, limit] = self._run_hybrid_search(question, limit)
        return list(self._hybrid_results[question, limit])

    def _run_hybrid_search(self, question: str, limit: int) -> list[Chunk]:
        dense_rankings = self.search_dense(question, limit)
        # The nearest chunks show which languages to stem for, more reliably than a short question.
        nearest_chunks = self.load_chunks(
            fuse_rankings(dense_rankings)[: min(limit, _LANGUAGE_DEPTH)]
        )
        languages = find_main_languages(nearest_chunks)
        query_terms = extract_query_terms(question, languages)[:MAX_QUERY_TERMS]
        bm25_ids = self.search_bm25(query_terms, limit)
        rankings = [*dense_rankings, bm25_ids]
        if identifiers := [term for term in query_terms if is_identifier(term)]:
            # Embeddings do not distinguish 10.0.0.1 from 10.0.0.10, so chunks with an exact
            # identifier match are boosted by two extra rankings: by BM25 score for `identifiers`
            # alone, and in the order of `bm25_ids`.
            exact_ids = self._store.keyword_index.search_bm25(
                identifiers, limit, ChunkIdSet(bm25_ids)
            )
            rankings += [exact_ids, [chunk_id for chunk_id in bm25_ids if chunk_id in exact_ids]]
        chunks = self.load_chunks(fuse_rankings(rankings)[:limit])
        return self._add_edited_chunks(chunks, query_terms, limit)

    def _add_edited_chunks(
        self, chunks: list[Chunk], query_terms: list[str], limit: int
    ) -> list[Chunk]:
        """Fuse `chunks` with the matches in files that could not be reindexed or embedded."""
        if edited_chunks := self._edited_files.search_terms(query_terms, limit):
            return fuse_chunks(chunks, edited_chunks)[:limit]
        return chunks

    def search_bm25(self, query_terms: Sequence[str], limit: int) -> list[int]:
        """Return the ids of the top `limit` chunks by BM25 score for `query_terms`."""
        return self._store.keyword_index.search_bm25(query_terms, limit, self._allowed_ids)

    def search_dense(self, question: str, limit: int) -> list[list[int]]:
        """Return rankings of up to `limit` chunk ids by cosine similarity to `question`.

        There is one ranking for each embedder, since the cosines of two models are not comparable.
        """
        return self._dense_search.rank_chunks(question, limit, self._allowed_ids)

    def find_known_terms(self, terms: Sequence[str]) -> set[str]:
        """Implement `Retriever.find_known_terms` with the keyword index."""
        return self._store.keyword_index.find_known_terms(terms, self._allowed_ids)

    def match_phrases(
        self, phrases: Sequence[Sequence[str]], limit: int, preferred_terms: Sequence[str] = ()
    ) -> tuple[list[Chunk], int]:
        """Implement `Retriever.match_phrases` with the keyword index."""
        chunk_ids, match_count = self._store.keyword_index.match_phrases(
            phrases, limit, self._allowed_ids, preferred_terms
        )
        chunks = self.load_chunks(chunk_ids)
        if self._edited_files.records:
            edited_chunks = self._edited_files.match_phrases(phrases)
            match_count += len(chunks) - len(chunk_ids) + len(edited_chunks)
            chunks = [*chunks, *edited_chunks][:limit]
        return chunks, match_count

    def search_keywords(self, terms: Sequence[str], limit: int) -> list[Chunk]:
        """Implement `Retriever.search_keywords` with BM25."""
        return self.load_chunks(self.search_bm25(terms, limit))

    def find_similar_chunks(self, question: str, limit: int) -> list[Chunk]:
        """Return the top `limit` chunks for `question` by dense search alone."""
        return self.load_chunks(fuse_rankings(self.search_dense(question, limit))[:limit])

    def find_sources(self, substring: str, limit: int) -> list[str]:
        """Implement `Retriever.find_sources` within the filter."""
        return self._store.find_documents_by_id_substring(substring, limit, self._allowed_ids)

    def search_source(self, source: str, question: str, limit: int) -> list[Chunk]:
        """Implement `Retriever.search_source` with a hybrid search within the filter."""
        retriever = IndexRetriever(
            self._store,
            self._embedders,
            self._settings,
            DocumentFilter(source=source),
            parent_ids=self._allowed_ids,
        )
        retriever._dense_search = self._dense_search
        retriever._edited_files.records = self._edited_files.records
        chunks = retriever.search_hybrid(question, limit=limit)
        self._loaded_chunks |= retriever._loaded_chunks
        self.file_states |= retriever.file_states
        return chunks

    def _search_named_documents(
        self, question: str, near_duplicates: Sequence[Chunk]
    ) -> Iterator[Chunk]:
        """Yield the copies of `near_duplicates` in the documents that `question` names."""
        words = list(dict.fromkeys(split_words(question)))[:MAX_QUERY_TERMS]
        names_by_document = find_named_documents(
            words, near_duplicates[0], self, self._store, self._allowed_ids
        )
        for document_id, names in names_by_document.items():
            alias = " ".join(names)
            subquery = remove_known_words(question, set(extract_terms(alias))) or question
            for chunk in self.search_source(document_id, subquery, _DISAMBIGUATION_DEPTH):
                if any(map(chunk.is_near_duplicate, near_duplicates)):
                    yield replace(chunk, alias=alias)

"""The `Retriever` protocol, and its implementation for passages in memory."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count
from typing import Protocol

from gatekeeper.chunking.chunk import Chunk
from gatekeeper.chunking.chunker import build_single_chunk, chunk_document
from gatekeeper.chunking.document import Document, Metadata
from gatekeeper.llm.external_embedder import ExternalEmbedder
from gatekeeper.results import Query
from gatekeeper.scoring.scorer import CandidateOrder, ScoredChunk


@dataclass(frozen=True)
class DocumentScan:
    """The whole text of one source, which is read on first use."""

    source: str
    load_texts: Callable[[], Sequence[str]]
    """Returns `texts`."""
    load_chunks: Callable[[Sequence[int]], list[Chunk]]
    """Returns the chunks at some indexes of `texts`. A chunk is far slower to load than a text."""
    load_joined_text: Callable[[], str]
    """Returns the text with its original line numbers, or "" if it is stale."""
    problem: str = ""
    """Why the text may differ from the source, as a `ComputedValue.reason`; otherwise empty."""
    is_excerpt: bool = False
    """Whether the source may continue before and after the text, as a passage may."""
    has_other_passages: bool = False
    """Whether the source is among several passages, which suggests that a search selected them."""
    content_key: Hashable = None
    """Equal for two scans only if their chunks are equal. None if it is unknown."""

    @cached_property
    def texts(self) -> Sequence[str]:
        """The text of each chunk, in document order."""
        return self.load_texts()


class Retriever(Protocol):
    """The source of chunks for one run of the pipeline."""

    stage_name: str
    """The key of the first retrieval pass in `Context.seconds`."""
    candidate_order: CandidateOrder
    """Tells the scorer whether `retrieve_chunks` ranks its result and whether it may skip any."""
    external_embedder: ExternalEmbedder | None
    """The user's embedder, which replaces the local ones in the sentence search."""

    def retrieve_chunks(self, query: Query) -> list[Chunk]:
        """Run the first retrieval pass for `query`, and return the chunks to score."""

    def get_empty_filter_reason(self) -> str | None:
        """Return a message for `Context.reason` if a filter excludes every document, else None."""

    def set_ranking(self, scored_chunks: Sequence[ScoredChunk]) -> None:
        """Receive the first-pass `scored_chunks`, best first, to order later searches by."""

    def find_known_terms(self, terms: Sequence[str]) -> set[str]:
        """Return those of `terms` that occur in at least one searchable chunk."""

    def match_phrases(
        self, phrases: Sequence[Sequence[str]], limit: int, preferred_terms: Sequence[str] = ()
    ) -> tuple[list[Chunk], int]:
        """Find the chunks that contain every phrase.

        Args:
            phrases: The required phrases, each a sequence of search terms.
            limit: The maximum number of chunks to return.
            preferred_terms: Optional terms that rank a chunk higher.

        Returns:
            The best matching chunks, and the total number of matches.
        """

    def search_keywords(self, terms: Sequence[str], limit: int) -> list[Chunk]:
        """Return up to `limit` chunks that contain any of `terms`, best first. No model runs."""

    def find_similar_chunks(self, question: str, limit: int) -> list[Chunk]:
        """Return up to `limit` chunks that are semantically closest to `question`, best first."""

    def find_sources(self, substring: str, limit: int) -> list[str]:
        """Return up to `limit` ids of searchable documents that contain `substring` in any case."""

    def search_source(self, source: str, question: str, limit: int) -> list[Chunk]:
        """Return up to `limit` chunks of the document `source` for `question`, best first."""

    def load_neighbours(self, ranges: Sequence[tuple[Chunk, int, int]]) -> list[Chunk]:
        """Return the chunks around others in their documents.

        Args:
            ranges: Triples of a retrieved chunk and the numbers of chunks before and after it.
        """

    def load_openings(self) -> dict[str, Chunk]:
        """Map every source within the filter to its first chunk, which may be stale."""

    def scan_document(self, chunk: Chunk) -> DocumentScan:
        """Return all the text of the source of `chunk`, which this retriever has returned."""

    def match_unscanned_documents(self, terms: Sequence[str], limit: int) -> list[Chunk]:
        """Return up to `limit` chunks with all `terms`, outside the sources scanned so far."""

    def load_metadata(self, keys: Sequence[tuple[str, int]]) -> list[Metadata]:
        """Return the metadata of the document that contains each chunk, given by `Chunk.key`."""

    def build_warnings(self) -> list[str]:
        """Return the warnings from all searches so far."""


class InMemoryRetriever:
    """A `Retriever` over the passages given to `gate` or `rerank`. Every chunk is a candidate."""

    stage_name = "split"

    def __init__(
        self,
        documents: Sequence[Document],
        chunk_tokens: int,
        *,
        candidate_order: CandidateOrder = "any",
        external_embedder: ExternalEmbedder | None = None,
    ) -> None:
        """Store the passages.

        Args:
            documents: The passages.
            chunk_tokens: The target chunk size for passages that must be split.
            candidate_order: "all" makes the scorer run its model on every chunk.
            external_embedder: The user's embedder, if any.
        """
        self._documents = documents
        self._chunk_tokens = chunk_tokens
        self._ranked_chunks: list[Chunk] = []
        self.candidate_order = candidate_order
        self.external_embedder = external_embedder

    def retrieve_chunks(self, query: Query) -> list[Chunk]:
        """Return the chunks of all passages in input order, regardless of `query`."""
        return list(self._chunks)

    @cached_property
    def _chunks(self) -> list[Chunk]:
        return [chunk for chunks in self._chunks_by_passage for chunk in chunks]

    @cached_property
    def _chunks_by_passage(self) -> list[list[Chunk]]:
        # Passages from one document may share an id, so positions are counted per id.
        positions: defaultdict[str, Iterator[int]] = defaultdict(count)
        chunks = []
        for document in self._documents:
            chunks.append(
                [
                    replace(chunk, position=next(positions[document.id]))
                    for chunk in _chunk_passage(document, self._chunk_tokens)
                ]
            )
            next(positions[document.id])  # Two passages are not known to be adjacent.
        return chunks

    def get_empty_filter_reason(self) -> str | None:
        """Return None, because passages are not filtered."""
        return None

    def set_ranking(self, scored_chunks: Sequence[ScoredChunk]) -> None:
        """Use the order of `scored_chunks` in place of the rankings that an index provides."""
        self._ranked_chunks = [scored.chunk for scored in scored_chunks]

    def find_known_terms(self, terms: Sequence[str]) -> set[str]:
        """Implement `Retriever.find_known_terms` with the terms of the passages."""
        term_set = set(terms)
        return set[str]().union(*(term_set & chunk.terms for chunk in self._chunks))

    def match_phrases(
        self, phrases: Sequence[Sequence[str]], limit: int, preferred_terms: Sequence[str] = ()
    ) -> tuple[list[Chunk], int]:
        """Implement `Retriever.match_phrases`, ignoring the order of terms within a phrase."""
        required_terms = {term for phrase in phrases for term in phrase}
        chunks = self._ranked_chunks or self._chunks
        matches = [chunk for chunk in chunks if required_terms <= chunk.terms]
        matches.sort(key=lambda chunk: -len(chunk.terms.intersection(preferred_terms)))
        return matches[:limit], len(matches)

    def search_keywords(self, terms: Sequence[str], limit: int) -> list[Chunk]:
        """Implement `Retriever.search_keywords`, ranking by the number of shared terms."""
        matches = [chunk for chunk in self._chunks if not chunk.terms.isdisjoint(terms)]
        return sorted(matches, key=lambda chunk: -len(chunk.terms.intersection(terms)))[:limit]

    def find_similar_chunks(self, question: str, limit: int) -> list[Chunk]:
        """Return the `limit` chunks with the highest first-pass scores for `question`."""
        return self._ranked_chunks[:limit]

    def find_sources(self, substring: str, limit: int) -> list[str]:
        """Implement `Retriever.find_sources` with the ids of the passages."""
        ids = dict.fromkeys(document.id for document in self._documents)
        return [source for source in ids if substring.lower() in source.lower()][:limit]

    def search_source(self, source: str, question: str, limit: int) -> list[Chunk]:
        """Implement `Retriever.search_source` with the first-pass scores."""
        return [chunk for chunk in self._ranked_chunks if chunk.source == source][:limit]

    def load_neighbours(self, ranges: Sequence[tuple[Chunk, int, int]]) -> list[Chunk]:
        """Implement `Retriever.load_neighbours` within the passages that were split."""
        keys = {
            (chunk.source, position)
            for chunk, before, after in ranges
            for position in range(chunk.position - before, chunk.position + after + 1)
        }
        return [chunk for chunk in self._ranked_chunks if chunk.key in keys]

    def load_openings(self) -> dict[str, Chunk]:
        """Implement `Retriever.load_openings` with the chunks from `set_ranking`."""
        return {chunk.source: chunk for chunk in self._ranked_chunks if not chunk.position}

    def scan_document(self, chunk: Chunk) -> DocumentScan:
        """Implement `Retriever.scan_document` over the passages with the id `chunk.source`."""
        chunks = [other for other in self._ranked_chunks if other.source == chunk.source]
        chunks.sort(key=lambda other: other.position)
        is_split = chunks[-1].position - chunks[0].position >= len(chunks)
        return DocumentScan(
            chunk.source,
            lambda: [other.text for other in chunks],
            lambda indexes: [chunks[index] for index in indexes],
            lambda: "\n".join(item.text for item in self._documents if item.id == chunk.source),
            "the passages hold only parts of the document" if is_split else "",
            is_excerpt=True,
            has_other_passages=len(self._documents) > 1,
        )

    def match_unscanned_documents(self, terms: Sequence[str], limit: int) -> list[Chunk]:
        """Return an empty list, because every chunk is already a candidate."""
        return []

    def load_metadata(self, keys: Sequence[tuple[str, int]]) -> list[Metadata]:
        """Implement `Retriever.load_metadata`. Passages with one id keep their own metadata."""
        metadata_by_key = {
            chunk.key: document.metadata
            for document, chunks in zip(self._documents, self._chunks_by_passage, strict=True)
            for chunk in chunks
        }
        return [metadata_by_key.get(key, {}) for key in keys]

    def build_warnings(self) -> list[str]:
        """Return an empty list, because searches in memory produce no warnings."""
        return []


def _chunk_passage(passage: Document, chunk_tokens: int) -> list[Chunk]:
    """Keep the caller's chunking unless `passage` exceeds twice `chunk_tokens`."""
    chunks = list(chunk_document(passage, chunk_tokens))
    if len(chunks) > 1 and sum(chunk.tokens for chunk in chunks) <= 2 * chunk_tokens:
        return [build_single_chunk(passage, chunk_tokens, is_verbatim=False)]
    return chunks

"""Implement the RAPTOR baseline (arXiv 2401.18059).

RAPTOR recursively clusters and summarizes chunks, then searches all levels of the tree at once.
Soft spherical k-means replaces the paper's UMAP and Gaussian mixtures, which are much slower.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil, log, sqrt
from pathlib import Path
from typing import TYPE_CHECKING

import faiss
import numpy as np

from gatekeeper.chunking.chunk import Chunk
from gatekeeper.errors import ModelError
from gatekeeper.evaluation.digests import compute_digest
from gatekeeper.evaluation.journal import Journal
from gatekeeper.evaluation.packing import BaselinePassage, chunk_to_passage
from gatekeeper.inference.encoders import Embedder
from gatekeeper.inference.runtime import FloatArray
from gatekeeper.llm.external_embedder import ExternalEmbedder
from gatekeeper.runtime import track_progress
from gatekeeper.text.terms import extract_terms, strip_markup
from gatekeeper.text.tokens import count_tokens

if TYPE_CHECKING:
    from gatekeeper.llm.client import ChatClient

TARGET_CLUSTER_SIZE = 7
SUMMARY_TOKENS = 130
_MAX_CLUSTER_SIZE = 12
# A node also joins its second-nearest cluster if the two cosine similarities differ by less.
_SOFT_ASSIGNMENT_MARGIN = 0.02
_CONCURRENCY = 8
_INSTRUCTION = "Write a summary of the following, including as many key details as possible:"

Node = Sequence[str]
"""The text of a tree node: its sentences if summaries are extractive, otherwise one string."""


@dataclass(frozen=True)
class RaptorTree:
    """The nodes of all levels, flattened (the paper's "collapsed tree")."""

    passages: list[BaselinePassage]
    """The leaves, followed by each level of summaries."""
    vectors: FloatArray
    """One embedding per passage."""
    embedder: Embedder | ExternalEmbedder

    def search_nodes(self, query: str, limit: int) -> list[BaselinePassage]:
        """Return the `limit` nodes most similar to `query`, best first."""
        similarities = self.vectors @ self.embedder.embed_texts([query], is_query=True)[0]
        return [self.passages[index] for index in np.argsort(-similarities, kind="stable")[:limit]]


def build_tree(
    chunks: Sequence[Chunk],
    vectors: FloatArray,
    embedder: Embedder | ExternalEmbedder,
    client: "ChatClient | None",
    cache_directory: Path,
) -> RaptorTree:
    """Build a tree by clustering and summarizing until a single root remains.

    Args:
        chunks: The leaves.
        vectors: One embedding per chunk.
        embedder: The model that produced `vectors`; it also embeds summaries and queries.
        client: The model that generates the summaries; None for extractive summaries.
        cache_directory: Stores completed summaries and levels for later runs.

    Raises:
        ModelError: A summary request fails, its prompt is truncated, or its reply is empty.
    """
    summarizer_digest = compute_digest(
        client and (client.host, client.model), Path(__file__).read_bytes()
    )
    vectors_digest = compute_digest(vectors.tobytes())
    journal = Journal(cache_directory / f"raptor-{summarizer_digest}-{vectors_digest}.jsonl")
    nodes: Sequence[Node] = [
        [f"{chunk.document_name}\n{chunk.text}"] if client else _list_titled_sentences(chunk)
        for chunk in chunks
    ]
    passages, level_vectors = [chunk_to_passage(chunk) for chunk in chunks], [vectors]
    while len(nodes) > 1:
        level_key = f"level {len(level_vectors)}"
        if level_key not in journal.entries:
            clusters = [
                [nodes[index] for index in indices]
                for indices in cluster_vectors(level_vectors[-1])
            ]
            if client:
                nodes = _generate_summaries(clusters, client, journal)
            else:
                nodes = _extract_summaries(clusters)
            embeddings = embedder.embed_texts([strip_markup("\n".join(node)) for node in nodes])
            journal.append_entry(level_key, (nodes, embeddings.astype(np.float16).tobytes().hex()))
        nodes, vectors_hex = journal.entries[level_key]
        flat_vectors = np.frombuffer(bytes.fromhex(vectors_hex), np.float16)
        level_vectors.append(flat_vectors.reshape(len(nodes), -1).astype(np.float32))
        passages += [BaselinePassage("Summary", "\n".join(node)) for node in nodes]
    return RaptorTree(passages, np.concatenate(level_vectors), embedder)


def cluster_vectors(vectors: FloatArray) -> list[list[int]]:
    """Cluster the rows of `vectors`, and return the row indices of each cluster.

    Every row belongs to one or two clusters, and there are fewer clusters than rows.
    """
    cluster_count = ceil(len(vectors) / TARGET_CLUSTER_SIZE)
    if cluster_count == 1:
        return [list(range(len(vectors)))]
    kmeans = faiss.Kmeans(
        vectors.shape[1], cluster_count, niter=15, spherical=True, seed=0, min_points_per_centroid=1
    )
    kmeans.train(vectors)
    similarities, nearest_centroids = kmeans.index.search(vectors, 2)
    clusters: list[list[int]] = [[] for _ in range(cluster_count)]
    for row, (nearest, second_nearest) in enumerate(nearest_centroids):
        clusters[nearest].append(row)
        if similarities[row, 0] - similarities[row, 1] < _SOFT_ASSIGNMENT_MARGIN:
            clusters[second_nearest].append(row)
    return [
        part.tolist()
        for cluster in filter(None, clusters)
        for part in np.array_split(np.array(cluster), ceil(len(cluster) / _MAX_CLUSTER_SIZE))
    ]


def _list_titled_sentences(chunk: Chunk) -> list[str]:
    return [
        f"{chunk.document_name}: {chunk.get_sentence_text(index)}"
        for index in range(len(chunk.sentences))
    ]


def _extract_summaries(clusters: Sequence[Sequence[Node]]) -> list[list[str]]:
    """Greedily select the sentences of each cluster that cover the most TF-IDF term weight."""
    terms_by_sentence = {
        sentence: set(extract_terms(sentence))
        for cluster in clusters
        for node in cluster
        for sentence in node
    }
    sentence_frequency = Counter(term for terms in terms_by_sentence.values() for term in terms)
    summaries = []
    for cluster in track_progress(clusters, "Summarising", "clusters"):
        token_counts = {sentence: count_tokens(sentence) for node in cluster for sentence in node}
        node_frequency = Counter(
            term
            for node in cluster
            for term in set().union(*(terms_by_sentence[sentence] for sentence in node))
        )
        weights = {
            term: count * log(1 + len(terms_by_sentence) / sentence_frequency[term])
            for term, count in node_frequency.items()
        }
        summary: list[str] = []
        remaining_tokens = max(SUMMARY_TOKENS, min(token_counts.values()))
        while gains := {
            sentence: round(
                sum(weights.get(term, 0) for term in terms_by_sentence[sentence]) / sqrt(tokens), 6
            )
            for sentence, tokens in token_counts.items()
            if tokens <= remaining_tokens
        }:
            best_sentence = max(gains, key=gains.__getitem__)
            summary.append(best_sentence)
            remaining_tokens -= token_counts.pop(best_sentence)
            for term in terms_by_sentence[best_sentence]:
                weights.pop(term, None)
        summaries.append(summary)
    return summaries


def _generate_summaries(
    clusters: Sequence[Sequence[Node]], client: "ChatClient", journal: Journal
) -> list[list[str]]:
    """Summarize each cluster with `client`, reusing the summaries that `journal` already has."""
    from gatekeeper.llm.request import ChatRequest

    prompts = [
        "\n\n".join([_INSTRUCTION, *("\n".join(node) for node in cluster)]) for cluster in clusters
    ]
    pending = [prompt for prompt in prompts if compute_digest(prompt) not in journal.entries]
    for start in track_progress(range(0, len(pending), _CONCURRENCY), "Summarising", "batches"):
        batch = pending[start : start + _CONCURRENCY]
        requests = [
            ChatRequest([{"role": "user", "content": prompt}], SUMMARY_TOKENS) for prompt in batch
        ]
        replies = client.complete_all(requests, concurrency=_CONCURRENCY)
        for prompt, reply in zip(batch, replies, strict=True):
            if isinstance(reply, ModelError):
                raise reply
            if reply.prompt_truncated or not reply.text.strip():
                raise ModelError(
                    f"{reply.model} truncated a RAPTOR cluster or returned an empty summary. "
                    "Increase the server's context window, or pass --raptor extractive."
                )
            journal.append_entry(compute_digest(prompt), reply.text.strip())
    return [[journal.entries[compute_digest(prompt)]] for prompt in prompts]

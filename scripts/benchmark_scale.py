"""Measure the time and memory of indexing and search as an index grows, with random vectors.

    python scripts/benchmark_scale.py WORK [--megabytes 10,100,1000] [--real] [--index URL]
    python scripts/benchmark_scale.py WORK --log FILE

Each size is one generated log in a separate index, and each step runs in a new process. The random
vectors are Gaussian, with a decaying spectrum and no clusters. --real embeds with the real model.
--index takes one size, and the URL of an empty PostgreSQL database. --log measures a copy of FILE
instead of the generated logs.
"""

import argparse
import resource
import shutil
import zlib
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from time import perf_counter, process_time

import numpy as np

from gatekeeper import Gatekeeper, Settings
from gatekeeper.storage.embedders import IndexEmbedders
from gatekeeper.storage.records import DocumentFilter, Space
from gatekeeper.storage.vectors import unpack_vectors
from gatekeeper.text.tokens import load_encoding

QUESTION_COUNT = 40
SPECTRUM = np.arange(1, 385, dtype=np.float32) ** -0.4


class RandomEmbedder:
    """An embedder that returns random vectors, so that inference time is not measured."""

    def embed_texts(self, texts: Sequence[str], *, is_query: bool = False) -> np.ndarray:
        """Return a unit vector for each of `texts`, seeded by the first. Ignores `is_query`."""
        seed = zlib.crc32("".join(texts[:1]).encode())
        vectors = (
            np.random.default_rng(seed).standard_normal((len(texts), 384), np.float32) * SPECTRUM
        )
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def generate_sentences(seed: int, count: int, word_count: int) -> list[str]:
    """Return `count` sentences of `word_count` words whose frequencies follow Zipf's law."""
    tokens = (token.decode("latin-1") for token in load_encoding().token_byte_values())
    words = [
        token[1:]
        for token in tokens
        if token[0] == " " and token[1:].isascii() and token[1:].isalpha() and token.islower()
    ]
    words = np.array([word for word in words if 6 <= len(word) <= 9], object)
    np.random.default_rng(0).shuffle(words)
    ranks = (len(words) ** np.random.default_rng(seed).random((count, word_count))).astype(int) - 1
    return [" ".join(row) for row in words[ranks]]


def write_log(path: Path, megabytes: int) -> None:
    """Write a generated log of at least `megabytes` MB to `path`."""
    with path.open("w") as log:
        while (size := log.tell()) < megabytes * 10**6:
            sentences = generate_sentences(size + megabytes, min(megabytes * 500, 100_000), 22)
            for n, text in enumerate(sentences):
                log.write(f"Mar 3 {n % 24:02}:{n % 60:02}:{n % 59:02} host{n % 997} {text}\n")


def prepare_log(work_directory: Path, source: Path | int) -> Path:
    """Return a log in `work_directory`: a copy of `source`, or `source` MB of generated lines."""
    path = work_directory / Path(str(source)).name / "system.log"
    path.parent.mkdir(parents=True, exist_ok=True)
    if not path.exists():
        partial_path = path.with_suffix(".part")
        if isinstance(source, Path):
            shutil.copyfile(source, partial_path)
        else:
            write_log(partial_path, source)
        partial_path.rename(path)
    return path


def format_duration(start_time: float, start_cpu_time: float) -> str:
    """Describe the wall-clock time since `start_time`, and the CPU time since `start_cpu_time`."""
    return f"{perf_counter() - start_time:.2f} s ({process_time() - start_cpu_time:.2f} s of CPU)"


def measure_indexing(keeper: Gatekeeper, path: Path) -> str:
    """Add the file at `path` to `keeper`, and describe the wall-clock and CPU time."""
    start_time, start_cpu_time = perf_counter(), process_time()
    report = keeper.add(path)
    assert not report.failed, report.failed
    return f"indexed {report.chunks:,} chunks in {format_duration(start_time, start_cpu_time)}"


def measure_search(keeper: Gatekeeper, _: Path) -> str:
    """Describe the latency of hybrid search in `keeper`."""
    questions = [
        f"{text} on host{n}?" for n, text in enumerate(generate_sentences(1, QUESTION_COUNT + 1, 6))
    ]
    latencies_ms = []
    for question in questions:
        start_time = perf_counter()
        with keeper._store.open_session():
            retriever = keeper.create_retriever(DocumentFilter())
            assert len(retriever.search_hybrid(question, limit=50)) == 50
        latencies_ms.append(1000 * (perf_counter() - start_time))
    median, p95 = np.quantile(latencies_ms[1:], [0.5, 0.95])
    return f"search: first {latencies_ms[0]:.0f} ms, median {median:.0f} ms, P95 {p95:.0f} ms"


def measure_recall(keeper: Gatekeeper, path: Path) -> str:
    """Describe the size of `keeper`, and its vector index's recall against exact search."""
    embedder = keeper._embedders.get_embedder(Space.ENGLISH)
    queries = embedder.embed_texts(generate_sentences(2, QUESTION_COUNT, 6), is_query=True)
    ids, cosines = [], []
    sql = "SELECT chunk, vector FROM vectors WHERE chunk > ? ORDER BY chunk LIMIT 20000"
    while rows := keeper._store._database.execute(sql, ids[-1] if ids else 0):
        ids += [row[0] for row in rows]
        cosines.append(queries @ unpack_vectors([row[1] for row in rows]).T)
    exact_neighbors = np.array(ids)[np.argpartition(-np.hstack(cosines), 50)[:, :50]]
    vector_index = keeper._store.vector_indexes[Space.ENGLISH]
    results = [dict(vector_index.search_nearest(query, 50, None)) for query in queries]
    recall = np.mean(
        [
            [chunk_id in result for chunk_id in expected_ids]
            for expected_ids, result in zip(exact_neighbors, results, strict=True)
        ]
    )
    size_bytes = keeper.status().bytes
    size = (
        f"{size_bytes / 1e6:,.0f} MB on disk ({size_bytes / path.stat().st_size:.1f} times the log)"
    )
    return f"{len(ids):,} chunks, {size}, recall@50 {recall:.3f}"


def measure_update(keeper: Gatekeeper, path: Path) -> str:
    """Describe the time to add one small file, written next to `path`, to `keeper`."""
    note_path = path.with_name("note.txt")
    note_path.write_text(f"The clock read {perf_counter()}.")
    return f"one small file: {measure_indexing(keeper, note_path)}"


def measure_removal(keeper: Gatekeeper, path: Path) -> str:
    """Describe the time to remove the file that `measure_update` added next to `path`."""
    start_time, start_cpu_time = perf_counter(), process_time()
    assert keeper.remove(path.with_name("note.txt"))
    return f"removed one small file in {format_duration(start_time, start_cpu_time)}"


def run_step(
    step: Callable[[Gatekeeper, Path], str], path: Path, use_real_model: bool, url: str | None
) -> str:
    """Run one measurement in this process.

    Args:
        step: The measurement function.
        path: The generated log.
        use_real_model: Whether to embed with the real model instead of `RandomEmbedder`.
        url: The PostgreSQL index, or None for a directory next to `path`.

    Returns:
        The step's description, followed by the peak memory of the process.
    """
    if not use_real_model:
        IndexEmbedders.get_embedder = lambda *_: RandomEmbedder()
    result = step(Gatekeeper(url or path.with_name("index"), settings=Settings()), path)
    return f"{result}; peak {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000:.0f} MB"


def main() -> None:
    """Run every step for each size, and print the results."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("--megabytes", default="10,100,1000")
    parser.add_argument("--real", action="store_true")
    parser.add_argument("--index", metavar="URL")
    parser.add_argument("--log", type=Path, metavar="FILE")
    options = parser.parse_args()
    steps = (measure_indexing, measure_search, measure_recall, measure_update, measure_removal)
    for source in [options.log] if options.log else map(int, options.megabytes.split(",")):
        path = prepare_log(options.work, source)
        for step in steps:
            with ProcessPoolExecutor(1, get_context("spawn")) as executor:
                future = executor.submit(run_step, step, path, options.real, options.index)
                print(f"{path.stat().st_size / 1e6:,.1f} MB:", future.result(), flush=True)


if __name__ == "__main__":
    main()

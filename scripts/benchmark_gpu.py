"""Time the local models on a GPU against stock sentence-transformers, and against the CPU.

    python scripts/benchmark_gpu.py SET [--embedder NAME] [--cross-encoder NAME] [--seed N]

SET is a question set of at least 1,200 chunks, such as aws-docs. Each call starts from texts, so
it includes tokenization and transfers, and each round draws other chunks. Times are medians.
"""

import argparse
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path
from random import Random
from statistics import median
from time import perf_counter
from typing import Any

import sentence_transformers
import torch

from gatekeeper import Settings, gate
from gatekeeper.chunking.chunker import chunk_document
from gatekeeper.evaluation.loading import load_question_sets
from gatekeeper.inference.encoders import CrossEncoder, CrossEncoderInput, Embedder
from gatekeeper.scoring.cross_encoders import build_pair
from gatekeeper.storage.embedders import build_search_text

_CLIENT_COUNT = 32
# A method stops after this time, even if inputs remain.
_MAX_SECONDS_PER_METHOD = 3.0


def measure_median_time(function: Callable[[Any], object], inputs: Sequence[Any]) -> float:
    """Return the median milliseconds of `function` over `inputs`, after a warm-up on the first."""
    function(inputs[0])
    times: list[float] = []
    for item in inputs[1:]:
        start_time = perf_counter()
        function(item)
        times.append(perf_counter() - start_time)
        if sum(times) > _MAX_SECONDS_PER_METHOD:
            break
    return median(times) * 1000


def print_row(work: str, methods: Sequence[Callable[[Any], object]], inputs: Sequence[Any]) -> None:
    """Print the times on `inputs` of `methods`: the GPU, the CPU and, optionally, stock."""
    gpu_time, *other_times = (measure_median_time(method, inputs) for method in methods)
    cells = [f"{time:.1f} ms ({time / gpu_time:.1f}×)" for time in other_times]
    print(f"| {work} | {gpu_time:.2f} ms | {' | '.join([*cells, ''][:2])} |", flush=True)


def run_concurrently(function: Callable[[Any], object], requests: Sequence[Any]) -> None:
    """Call `function` on each of `requests` from `_CLIENT_COUNT` threads."""
    with ThreadPoolExecutor(_CLIENT_COUNT) as executor:
        list(executor.map(function, requests))


def main() -> None:
    """Print the times as a Markdown table."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("set", type=Path)
    parser.add_argument("--embedder", default=Settings.embedder)
    parser.add_argument("--cross-encoder", default=Settings.cross_encoder)
    parser.add_argument("--seed", type=int, default=2027)
    options = parser.parse_args()
    question_set = load_question_sets(options.set, excluded_directory=Settings().cache_path)[0]
    chunks = [chunk for document in question_set.documents for chunk in chunk_document(document)]
    questions = [row.question for row in question_set.questions]
    rng = Random(options.seed)
    names = {"embedder": options.embedder, "cross_encoder": options.cross_encoder}
    all_settings = [replace(Settings.load(), device=device, **names) for device in ("cuda", "cpu")]

    def draw_pairs(count: int) -> list[CrossEncoderInput]:
        question = rng.choice(questions)
        return [build_pair(question, chunk) for chunk in rng.sample(chunks, count)]

    def score_with_stock(pairs: Sequence[CrossEncoderInput]) -> None:
        stock_scorer.predict(
            [(pair.question, " ".join([pair.subject, *pair.sentences])) for pair in pairs]
        )

    stock_embedder = sentence_transformers.SentenceTransformer(options.embedder, device="cuda")
    stock_scorer = sentence_transformers.CrossEncoder(options.cross_encoder, device="cuda")
    embedders = [Embedder(options.embedder, settings).embed_texts for settings in all_settings]
    embedders.append(stock_embedder.encode)
    scorers = [CrossEncoder(options.cross_encoder, item).score_pairs for item in all_settings]
    scorers.append(score_with_stock)

    print(f"{torch.cuda.get_device_name()}\n\n| Work | GPU | CPU | Stock on the GPU |")
    print("|---|---|---|---|")
    texts = list(map(build_search_text, chunks))
    print_row("Embed 1,200 chunks", embedders, [rng.sample(texts, 1200) for _ in range(20)])
    print_row("Embed 1 question", embedders, [[question] for question in questions])
    for count in (50, 12, 1):
        print_row(f"Score {count} chunks", scorers, [draw_pairs(count) for _ in range(100)])
    print_row(
        f"Score 12 chunks for each of {_CLIENT_COUNT} threads",
        [partial(run_concurrently, scorer) for scorer in scorers[:2]],
        [[draw_pairs(12) for _ in range(_CLIENT_COUNT)] for _ in range(20)],
    )
    print_row(
        "`gate()` on 50 passages",
        [lambda request, item=item: gate(*request, settings=item) for item in all_settings],
        [(question, rng.sample(texts, 50)) for question in questions[:40]],
    )


if __name__ == "__main__":
    main()

"""Inputs, timers and subprocess helpers that the benchmarks share."""

import json
import os
import re
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import median
from typing import Any

from gatekeeper import Document, Gatekeeper, Settings
from gatekeeper.evaluation.corpus import Corpus
from gatekeeper.evaluation.loading import load_question_sets
from gatekeeper.evaluation.needle import generate
from gatekeeper.evaluation.questions import QuestionSet

Table = list[list[str]]
"""Rows of cells. The first row is the header."""
MAIN_SET = "aws-docs"
SMALL_GENERATED_SET = "generated-50"
GENERATED_SET = "generated-500"
CURRENT_CHECKOUT = Path(__file__).resolve().parents[2]


@dataclass(frozen=True)
class BenchmarkConfig:
    """The inputs of one benchmark run.

    Attributes:
        data_directory: Contains the question sets.
        work_directory: Receives indexes, generated files and results.
        seed: The seed for generated inputs and for the sample of questions.
        set_names: The question sets to measure. None selects each section's defaults.
        question_count: The number of questions per set in the `gate` section.
        include_stock: Whether to time the slow sentence-transformers baselines.
        checkouts: Other source trees to compare with `CURRENT_CHECKOUT`.
        index_directory: Contains prebuilt indexes, named `SET` or `PREFIX-CORPUS`.
        scorer_url: The base URL of the model server for the `scorer` section.
    """

    data_directory: Path
    work_directory: Path
    seed: int
    set_names: list[str] | None
    question_count: int
    include_stock: bool
    checkouts: list[Path]
    index_directory: Path | None
    scorer_url: str | None

    def load_question_set(self, name: str) -> QuestionSet:
        """Load the set `name` from the data directory, or generate N pages for `generated-N`."""
        if match := re.fullmatch(r"generated-(\d+)", name):
            page_count = int(match[1])
            corpus = generate(seed=self.seed, pages=page_count, questions=min(200, page_count // 2))
            return replace(corpus, name=name)
        if not (path := self.data_directory / name).exists():
            path = self.data_directory / "qa" / name
        return load_question_sets(path, excluded_directory=self.work_directory)[0]

    def open_index(self, question_set: QuestionSet, **overrides: object) -> Gatekeeper:
        """Open or build the index of `question_set`, with `overrides` applied to the settings."""
        corpus = question_set.questions[0].corpus
        pattern = f"*-{corpus}" if corpus else question_set.name
        if self.index_directory:
            for path in self.index_directory.glob(pattern):
                return Gatekeeper(path, settings=Settings(cache_seconds=0, **overrides))
        return Corpus(question_set, Settings(), self.work_directory).get_gatekeeper(**overrides)

    def write_set_files(self, name: str) -> Path:
        """Return a directory with the documents of the set `name`, writing it on first use."""
        directory = self.work_directory / "files" / f"{name}-{self.seed}"
        if not directory.exists():
            documents = self.load_question_set(name).documents
            write_documents(documents, directory.with_suffix(".partial")).rename(directory)
        return directory

    def build_checkout_index(self, name: str, checkout: Path) -> Path:
        """Index the files of the set `name` with the code in `checkout`, and return the index."""
        index = self.work_directory / f"{name}-{self.seed}-{checkout.name}"
        run_cli("index", self.write_set_files(name), "--index", index, checkout=checkout)
        return index

    def load_or_measure(self, key: str, measure: Callable[[], Any]) -> Any:
        """Return the saved result `key`, or else save and return the JSON value of `measure()`."""
        path = self._result_directory / f"{key}.json"
        if not path.exists():
            path.parent.mkdir(exist_ok=True)
            path.write_text(json.dumps(measure()))
            if "-table" not in key:
                print(f"{key}: {path.read_text()}", file=sys.stderr)
        return json.loads(path.read_text())

    def delete_results(self, section: str) -> None:
        """Delete the saved results of `section`."""
        for path in self._result_directory.glob(f"{section}-*.json"):
            path.unlink()

    @property
    def _result_directory(self) -> Path:
        return self.work_directory / f"results-{self.seed}"


def write_documents(documents: Sequence[Document], directory: Path) -> Path:
    """Write each of `documents` as a Markdown file under `directory`, and return `directory`."""
    for document in documents:
        path = (directory / document.id).with_suffix(".md")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(document.text, encoding="utf-8")
    return directory


def time_call(function: Callable[..., object], *args: object, **kwargs: object) -> float:
    """Return the wall-clock seconds that `function(*args, **kwargs)` takes."""
    start_time = time.perf_counter()
    function(*args, **kwargs)
    return time.perf_counter() - start_time


def measure_median_times(functions: Sequence[Callable[[], object]], rounds: int) -> list[float]:
    """Return the median seconds of each of `functions` over `rounds` calls.

    The calls are interleaved, so that a temporary slowdown affects all functions equally.
    """
    times = [[time_call(function) for function in functions] for _ in range(rounds)]
    return [median(column) for column in zip(*times, strict=True)]


def format_duration(seconds: float) -> str:
    """Format `seconds` in s, or in ms if it is below one second."""
    if seconds >= 1:
        return f"{seconds:.3g} s"
    return f"{seconds * 1000:.{1 if seconds < 0.01 else 0}f} ms"


def _build_environment(checkout: Path) -> dict[str, str]:
    environment = os.environ | {"GATEKEEPER_CACHE_SECONDS": "0", "PYTHONPATH": str(checkout)}
    if checkout != CURRENT_CHECKOUT:  # Exporting a model deletes its exports by older versions.
        environment["GATEKEEPER_CACHE_DIR"] = str(checkout / ".benchmark-cache")
    return environment


def run_python(*arguments: object, checkout: Path = CURRENT_CHECKOUT) -> None:
    """Run Python with `arguments` and the package in `checkout`. Exit if it fails."""
    command = [sys.executable, "-P", *map(str, arguments)]
    environment = _build_environment(checkout)
    process = subprocess.run(command, env=environment, capture_output=True, errors="replace")
    if process.returncode:
        sys.exit(f"{command} failed:\n{process.stderr}")


def run_cli(*arguments: object, checkout: Path = CURRENT_CHECKOUT) -> None:
    """Run the `gatekeeper` command of `checkout` with `arguments`. Exit if it fails."""
    run_python("-m", "gatekeeper", *arguments, checkout=checkout)


@contextmanager
def start_server(
    log_path: Path, *arguments: object, checkout: Path = CURRENT_CHECKOUT
) -> Iterator[str]:
    """Run `gatekeeper serve` in a subprocess until the context exits.

    Args:
        log_path: Receives the server's standard error.
        *arguments: Extra command-line arguments. Result caches are off unless these enable them.
        checkout: The source tree to run.

    Yields:
        The server's URL.
    """
    command = [sys.executable, "-P", "-m", "gatekeeper", "serve", "--port", "0"]
    command += map(str, arguments)
    environment = _build_environment(checkout)
    with (
        log_path.open("wb") as log_file,
        subprocess.Popen(command, env=environment, stderr=log_file) as process,
    ):
        try:
            while not (match := re.search(r"Serving .* at (http\S+)", log_path.read_text())):
                if process.poll() is not None:
                    sys.exit(log_path.read_text())
                time.sleep(0.05)
            yield match[1]
        finally:
            process.terminate()

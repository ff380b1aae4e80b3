"""Time complete CLI processes with a built index and cached models, against other checkouts."""

from collections.abc import Iterator
from functools import partial
from itertools import cycle
from pathlib import Path

from speed.common import (
    CURRENT_CHECKOUT,
    GENERATED_SET,
    BenchmarkConfig,
    Table,
    format_duration,
    measure_median_times,
    run_cli,
)

_ROUND_COUNT = 5


def measure_processes(config: BenchmarkConfig) -> Table:
    """Tabulate the median time of each command, and the speedup over each of `config.checkouts`."""
    table = [["Process", "This checkout", *(path.name for path in config.checkouts)]]
    checkouts = [CURRENT_CHECKOUT, *config.checkouts]
    for name in config.set_names or (GENERATED_SET, "xquad-ru"):
        measure = partial(_measure_set, config, name, checkouts)
        table += config.load_or_measure(f"processes-{name}", measure)
    calls = [partial(run_cli, "--help", checkout=checkout) for checkout in checkouts]
    return [*table, _format_row("`--help`", measure_median_times(calls, _ROUND_COUNT))]


def _measure_set(config: BenchmarkConfig, set_name: str, checkouts: list[Path]) -> Table:
    questions = [row.question for row in config.load_question_set(set_name).questions]
    indexes = {path: config.build_checkout_index(set_name, path) for path in checkouts}

    def run_ask(checkout: Path, questions: Iterator[str], *paths: Path) -> None:
        run_cli("ask", next(questions), *paths, "--index", indexes[checkout], checkout=checkout)

    for checkout in checkouts:  # Writes the bytecode and model caches.
        run_ask(checkout, reversed(questions))
    rows = []
    for label, paths in [("QUESTION", []), ("QUESTION DIR", [config.write_set_files(set_name)])]:
        calls = [partial(run_ask, checkout, cycle(questions), *paths) for checkout in checkouts]
        times = measure_median_times(calls, _ROUND_COUNT)
        rows.append(_format_row(f"`ask {label}`, {set_name}", times))
    return rows


def _format_row(label: str, times: list[float]) -> list[str]:
    """Format `times`, of which the first is the current checkout's, with their ratios to it."""
    cells = [f"{format_duration(seconds)} ({seconds / times[0]:.1f}×)" for seconds in times[1:]]
    return [label, format_duration(times[0]), *cells]

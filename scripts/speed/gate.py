"""Time the warmed-up gate against plain rerankers, and against a hit in the context cache."""

import json
from collections import defaultdict
from collections.abc import Iterator
from functools import cache, partial
from statistics import fmean

import httpx2
from speed import baselines
from speed.common import (
    GENERATED_SET,
    MAIN_SET,
    SMALL_GENERATED_SET,
    BenchmarkConfig,
    Table,
    format_duration,
    run_cli,
    run_python,
    start_server,
    time_call,
)

from gatekeeper import Document, Gatekeeper, Settings, gate
from gatekeeper.evaluation.loading import sample_questions
from gatekeeper.evaluation.questions import Question, QuestionSet
from gatekeeper.inference.runtime import count_cpu_cores
from gatekeeper.scoring.model_selection import select_models
from gatekeeper.storage.embedders import build_search_text
from gatekeeper.storage.records import DocumentFilter

_SET_NAMES = (
    *("documents", "tables", "support", MAIN_SET, "hotpotqa", "musique", "nq", "contracts"),
    *("xquad-en", "xquad-ru", "xquad-zh", SMALL_GENERATED_SET, GENERATED_SET),
)
_QUESTIONS_PER_COMMAND = 8
_BASELINE_BY_COLUMN = {
    "`context()`": "int8",
    "`gate()`": "int8",
    "HTTP": "int8",
    "Command": "int8 process",
}

_load_int8_reranker = cache(baselines.Int8Reranker)
_load_stock_reranker = cache(baselines.load_stock_reranker)


def measure_gate(config: BenchmarkConfig) -> Table:
    """Tabulate the mean time of a question through each interface, and its speedup over int8.

    The baselines only score the same 50 candidates. The command's baseline is a process that also
    loads the int8 model. `config` supplies the sets.
    """
    columns = ["int8", "`context()`", "`gate()`", "HTTP", "int8 process", "Command"]
    columns += ["Stock"] * config.include_stock
    table = [["Set", *columns]]
    for set_name in config.set_names or _SET_NAMES:
        key = f"gate-{set_name}{'-stock' * config.include_stock}"
        means = config.load_or_measure(key, partial(_measure_set, config, set_name))
        cells = {column: format_duration(means[column]) for column in columns}
        for column, baseline in _BASELINE_BY_COLUMN.items():
            cells[column] += f" ({means[baseline] / means[column]:.1f}×)"
        table.append([set_name, *cells.values()])
    return table


def _measure_set(config: BenchmarkConfig, set_name: str) -> dict[str, float]:
    """Return the mean seconds by column, over a sample of the questions of `set_name`."""
    question_set, times = config.load_question_set(set_name), defaultdict(list)
    for sample in sample_questions(
        question_set, config.question_count, config.seed
    ).split_by_corpus():
        corpus = question_set.select_corpus(sample.questions[0].corpus)
        for column, seconds in _time_questions(config, corpus, sample.questions):
            times[column].append(seconds)
    return {column: round(fmean(values), 4) for column, values in times.items()}


def _time_questions(
    config: BenchmarkConfig, corpus: QuestionSet, rows: list[Question]
) -> Iterator[tuple[str, float]]:
    """Yield a column and its seconds for each call on `rows`, interleaved by question."""
    keeper = config.open_index(corpus)
    with start_server(config.work_directory / "server.log", "--index", keeper.location) as url:
        client = httpx2.Client(base_url=url, timeout=600)

        def time_question(row: Question, *, run_processes: bool) -> dict[str, float]:
            arguments = {"source": row.document, "history": list(row.history) or None}
            contexts = []
            times = {
                "`context()`": time_call(
                    lambda: contexts.append(keeper.context(row.question, **arguments))
                )
            }
            query = contexts[0].query  # A follow-up question is rewritten from its history.
            retriever = keeper.create_retriever(DocumentFilter(row.document))
            chunks = retriever.search_hybrid(query, limit=50)
            is_english = fmean(chunk.english for chunk in chunks) > 0.5
            model_name = select_models(query, Settings(), text_is_english=is_english).cross_encoder
            model_directory = baselines.export_int8(model_name, config.work_directory)
            # The baselines get the text without markup, as the gate's scorer does.
            pairs = [(query, build_search_text(chunk)) for chunk in chunks]
            reranker = _load_int8_reranker(model_directory, count_cpu_cores())
            times["int8"] = time_call(reranker.score_pairs, pairs)
            passages = [Document(chunk.source, chunk.text, chunk.title) for chunk in chunks]
            times["`gate()`"] = time_call(gate, query, passages)
            body = {"question": row.question} | arguments
            times["HTTP"] = time_call(
                lambda: client.post("/v1/context", json=body).raise_for_status()
            )
            if config.include_stock:
                times["Stock"] = time_call(_load_stock_reranker(model_name).predict, pairs)
            if run_processes:
                (pairs_path := config.work_directory / "pairs.json").write_text(json.dumps(pairs))
                times["int8 process"] = time_call(
                    run_python, baselines.__file__, model_directory, count_cpu_cores(), pairs_path
                )
                flags = [
                    "--index",
                    keeper.location,
                    *(["--source", row.document] * bool(row.document)),
                ]
                times["Command"] = time_call(run_cli, "ask", *flags, "--", query)
            return times

        for row in _select_warm_up_questions(corpus, rows):
            time_question(row, run_processes=False)
        for index, row in enumerate(rows):
            yield from time_question(row, run_processes=index % _QUESTIONS_PER_COMMAND == 0).items()


def _select_warm_up_questions(corpus: QuestionSet, rows: list[Question]) -> list[Question]:
    """Return a question of `corpus` for each model that `rows` need, if possible not in `rows`."""
    get_models = partial(select_models, settings=Settings(), text_is_english=True)
    other_rows = [row for row in corpus.questions if row not in rows]
    rows_by_models = {get_models(row.question): row for row in rows + other_rows}
    return [rows_by_models[models] for models in {get_models(row.question) for row in rows}]


def measure_context_cache(config: BenchmarkConfig) -> Table:
    """Tabulate the mean time of a cache miss and a cache hit on the main set of `config`."""
    question_set = config.load_question_set(MAIN_SET)
    index = config.open_index(question_set).location
    keeper = Gatekeeper(index, settings=Settings())
    table = [["Interface", "First time", "Repeated", "Times faster"]]
    log_path = config.work_directory / "server.log"
    with start_server(log_path, "--index", index, "--cache-seconds", 600) as url:
        client = httpx2.Client(base_url=url)

        def post_question(question: str) -> None:
            client.post("/v1/context", json={"question": question}).raise_for_status()

        for interface, get_context in [("Python", keeper.context), ("HTTP", post_question)]:
            get_context("Is it warm?")
            miss_mean, hit_mean = (
                fmean(time_call(get_context, row.question) for row in question_set.questions)
                for _ in range(2)
            )
            durations = map(format_duration, (miss_mean, hit_mean))
            table.append([interface, *durations, f"{miss_mean / hit_mean:.0f}"])
    return table

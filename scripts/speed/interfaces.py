"""Time each operation through Python, the command line and HTTP, on 50 and 500 generated pages."""

import json
import shutil
from collections.abc import Callable, Iterator
from itertools import cycle
from pathlib import Path

import httpx2
from speed.common import (
    BenchmarkConfig,
    Table,
    format_duration,
    measure_median_times,
    run_cli,
    start_server,
    write_documents,
)

from gatekeeper import Gatekeeper, compress, rerank
from gatekeeper.evaluation.needle import generate

InterfaceCalls = list[Callable[[], object] | None]
"""One operation through Python, the command line and HTTP. None where it is unavailable."""


def measure_interfaces(config: BenchmarkConfig) -> Table:
    """Tabulate the median time of each operation, on pages generated from `config.seed`."""
    table = [["Work", "Size", "Python", "Command", "HTTP"]]
    for page_count in (50, 500):
        directory = config.work_directory / f"interfaces-{page_count}"
        shutil.rmtree(directory, ignore_errors=True)
        directory.mkdir()
        Gatekeeper(directory / "warm").add(Path(__file__))
        with start_server(directory / "server.log", "--index", directory / "http") as url:
            client = httpx2.Client(base_url=url, timeout=600)
            cases = _generate_cases(config.seed + page_count, page_count, directory, client)
            for name, size, rounds, calls in cases:
                times = iter(measure_median_times([call for call in calls if call], rounds))
                cells = [format_duration(next(times)) if call else "" for call in calls]
                table.append([name, size, *cells])
    names = [row[0] for row in table]
    return sorted(table, key=lambda row: names.index(row[0]))


def _generate_cases(
    seed: int, page_count: int, directory: Path, client: httpx2.Client
) -> Iterator[tuple[str, str, int, InterfaceCalls]]:
    """Yield each operation's name, input size, round count and calls, in dependency order."""
    corpus = generate(seed=seed, pages=page_count, questions=9)
    files_directory = write_documents(corpus.documents, directory / "files")
    size = f"{page_count} pages"
    keeper, index_arguments = Gatekeeper(directory / "python"), ("--index", directory / "command")

    def post_json(path: str, **body: object) -> None:
        client.post(path, json=body).raise_for_status()

    def bind_questions(function: Callable[[str], object]) -> Callable[[], object]:
        """Wrap `function` so that each call passes it the next question."""
        rows = cycle(corpus.questions)
        return lambda: function(next(rows).question)

    documents = [{"id": document.id, "text": document.text} for document in corpus.documents]
    index_calls: InterfaceCalls = [
        lambda: keeper.add(files_directory),
        lambda: run_cli("index", files_directory, *index_arguments),
        lambda: post_json("/v1/documents", documents=documents),
    ]
    yield "Index", size, 1, index_calls
    yield "Index again", size, 3, index_calls
    ask_functions = [
        keeper.ask,
        lambda question: run_cli("ask", question, *index_arguments),
        lambda question: post_json("/v1/ask", question=question),
    ]
    yield "Ask", size, 9, list(map(bind_questions, ask_functions))

    texts = [document.text[:800] for document in corpus.documents]
    rerank_calls = [
        bind_questions(lambda question: rerank(question, texts)),
        None,
        bind_questions(lambda question: post_json("/v1/rerank", query=question, documents=texts)),
    ]
    yield "Rerank", f"{page_count} passages", 3, rerank_calls

    messages = [
        {"role": role, "content": text}
        for page in corpus.documents[: page_count // 2]
        for role, text in [("user", f"Show me {page.title}."), ("assistant", page.text)]
    ] + [{"role": "user", "content": corpus.questions[0].question}]
    (chat_path := directory / "chat.json").write_text(json.dumps(messages))
    for name, level in [("Compress, lossless", 1), ("Compress", 4)]:
        compress_calls: InterfaceCalls = [
            lambda level=level: compress(messages, max_level=level),
            lambda level=level: run_cli("compress", chat_path, "--max-level", level),
            lambda level=level: post_json("/v1/compress", messages=messages, max_level=level),
        ]
        yield name, f"{len(messages)} messages", 3, compress_calls

    first_id = corpus.documents[0].id
    remove_calls: InterfaceCalls = [
        lambda: keeper.remove(files_directory / f"{first_id}.md"),
        lambda: run_cli("remove", files_directory / f"{first_id}.md", *index_arguments),
        lambda: client.delete(f"/v1/documents/{first_id}").raise_for_status(),
    ]
    yield "Remove one", size, 1, remove_calls

"""Time the LLM scorer on a real server, against generating a score and three facts per chunk."""

import json
from time import perf_counter

from speed.common import MAIN_SET, BenchmarkConfig, Table, format_duration

from gatekeeper import Settings
from gatekeeper.chunking.chunk import Chunk
from gatekeeper.evaluation.questions import Question
from gatekeeper.llm.client import create_chat_client
from gatekeeper.llm.endpoint import SCORER_ROLE
from gatekeeper.llm.reply import ChatReply
from gatekeeper.llm.request import ChatRequest
from gatekeeper.storage.records import DocumentFilter

_QUESTION_SLICE = slice(3, None, 9)
_CASCADE_SIZE = 10
_BASELINE_FIELDS = {
    "score": {"type": "number"},
    "facts": {"type": "array", "items": {"type": "string"}, "minItems": 3, "maxItems": 3},
}
_BASELINE_SCHEMA = {
    "type": "object",
    "properties": _BASELINE_FIELDS,
    "required": list(_BASELINE_FIELDS),
    "additionalProperties": False,
}
_BASELINE_PROMPT = (
    "Score from 0 to 1 how well the passage answers the question, and write its three key facts."
)
_MAX_OUTPUT_TOKENS = 160


def measure_scorer(config: BenchmarkConfig) -> Table:
    """Tabulate the mean output tokens and time of each scoring method at `config.scorer_url`.

    Each question's result is saved in the work directory, so that an interrupted run resumes.
    """
    question_set = config.load_question_set(MAIN_SET)
    scorer_settings = {"scorer_url": config.scorer_url, "scorer_timeout": 600}

    # Each method returns its output token count and whether the context contains the evidence.
    def run_gate(row: Question, **overrides: object) -> tuple[int, bool]:
        keeper = config.open_index(question_set, **scorer_settings, **overrides)
        context = keeper.context(row.question)
        assert not any(candidate.note for candidate in context.candidates), context.warnings
        return context.scorer_output_tokens, row.is_covered_by(context.text)

    def run_baseline(row: Question) -> tuple[int, bool]:
        retriever = config.open_index(question_set).create_retriever(DocumentFilter())
        chunks = retriever.search_hybrid(row.question, limit=50)
        requests = [_build_baseline_request(row.question, chunk) for chunk in chunks]
        client = create_chat_client(SCORER_ROLE, Settings(**scorer_settings))
        replies = client.complete_all(requests, concurrency=50)
        assert all(isinstance(reply, ChatReply) for reply in replies), replies
        return sum(reply.output_tokens for reply in replies), False

    # The cascade runs before the full scorer, whose prompts would warm the server's prefix cache.
    methods = {
        "A score and three facts for each chunk": run_baseline,
        f"`--cascade {_CASCADE_SIZE}`": lambda row: run_gate(row, cascade=_CASCADE_SIZE),
        "The scorer on all candidates": run_gate,
    }
    rows, means = question_set.questions[_QUESTION_SLICE], {}
    for index, (name, run_method) in enumerate(methods.items()):
        results = []
        for row in rows:
            result_path = config.work_directory / f"scorer-{index}-{row.id}.json"
            if not result_path.exists():
                start_time = perf_counter()
                result_path.write_text(json.dumps([*run_method(row), perf_counter() - start_time]))
            results.append(json.loads(result_path.read_text()))
        means[name] = [sum(column) / len(rows) for column in zip(*results, strict=True)]
    baseline_tokens, _, baseline_seconds = next(iter(means.values()))
    table = [["Way", "Output tokens", "Times fewer", "Time", "Times faster", "Evidence found"]]
    for name, (tokens, recall, seconds) in means.items():
        is_baseline = methods[name] is run_baseline
        table.append(
            [
                name,
                f"{tokens:,.0f}",
                f"{baseline_tokens / tokens:.1f}",
                format_duration(seconds),
                f"{baseline_seconds / seconds:.1f}",
                "" if is_baseline else f"{recall * len(rows):.0f} of {len(rows)}",
            ]
        )
    return table


def _build_baseline_request(question: str, chunk: Chunk) -> ChatRequest:
    prompt = f"{_BASELINE_PROMPT}\n\nQuestion: {question}\n\nPassage: {chunk.subject}\n{chunk.text}"
    return ChatRequest([{"role": "user", "content": prompt}], _MAX_OUTPUT_TOKENS, _BASELINE_SCHEMA)

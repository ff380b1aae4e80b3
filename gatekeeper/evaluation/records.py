"""Define the results of a run. The field names are the keys of records.json."""

from dataclasses import dataclass, field
from typing import TypedDict

import orjson

RESULT_FILES = ("report.html", "summary.md", "records.json")
FIRST_TOKEN_STAGE = "first token"
"""The key in `Record.seconds` for the time to first token, which the `answer` stage includes."""


class EvidenceTrace(TypedDict):
    """What a method did with one evidence group."""

    cause: str
    """The key in `CAUSES` of the stage that lost it; empty if the context contains it."""
    source: str
    """The document of the chunk that contains it; empty if there is none."""
    location: str
    rank: int | None
    """The chunk's rank, from 1; None if the method did not rank it."""
    ranked_count: int
    """The number of chunks that the method ranked."""
    score: float | None
    """The gate's `display_score`, or a reranking baseline's logit; otherwise None."""
    note: str
    """The gate's `Candidate.reason`, or why it withheld a computed value."""


class Transcript(TypedDict):
    """The texts that the report shows for a record, with credentials masked."""

    history: list[str]
    question: str
    expected_answers: list[str]
    expected_evidence: list[list[str]]
    context: str
    highlights: list[list[int]]
    """The start and end of each match of the evidence in `context`, in code points."""
    answer: str | None


@dataclass(frozen=True)
class Record:
    """The measurements for one question, method and budget."""

    dataset: str
    question_id: str
    question: str
    method: str
    budget: int | None
    """The limit on evidence tokens; None if the method ran with its defaults."""
    kind: str
    depth: float | None
    answerable: bool
    skipped: str = ""
    """The reason why no answer was scored, such as a prompt longer than the context window."""
    recalled: bool | None = None
    """Whether the context contains all labelled evidence; None if the question has none."""
    abstained: bool = False
    """Whether the context was empty or the answer was "Not found"."""
    context_tokens: int = 0
    prompt_tokens: int = 0
    answer: str | None = None
    """None without an answer model, as are `exact_match`, `f1`, `contains` and `invented`."""
    exact_match: float | None = None
    f1: float | None = None
    contains: float | None = None
    invented: list[str] | None = None
    """Identifiers in the answer that occur in neither the evidence nor the question."""
    output_tokens: int = 0
    scorer_prompt_tokens: int = 0
    scorer_output_tokens: int = 0
    dollars: float | None = None
    seconds: dict[str, float] = field(default_factory=dict)
    """The duration of each stage and, with an answer model, `FIRST_TOKEN_STAGE`."""
    warnings: list[str] = field(default_factory=list)
    """The pipeline's warnings, such as a fallback to the embedded scorer."""
    flagged: bool | None = None
    """Whether the gate returned no passages or reported low confidence; None for a baseline."""
    extractive_recalled: bool | None = None
    """`recalled` for the answer that the gate prints without a model; None for a baseline."""
    extractive_tokens: int | None = None
    """The token count of that answer; None for a baseline."""
    written_fact_count: int = 0
    """The number of facts that the scorer wrote for all candidates."""
    unsupported_fact_count: int = 0
    """How many of those were dropped, because their chunks do not support them."""
    scorer: str = "none"
    """What scored the chunks: "embedded", "cross-encoder", a model's name, or "none"."""
    cause: str = ""
    """The earliest of the causes in `evidence`; empty unless `recalled` is False."""
    evidence: list[EvidenceTrace] = field(default_factory=list)
    """One trace for each evidence group of the question."""
    transcript: Transcript | None = None
    """For the HTML report. records.json omits it, because of its size."""


@dataclass(frozen=True)
class RunResult:
    """The records of a run, with its command line, conditions and notes."""

    command: str
    about: dict[str, str]
    """The conditions (models, prices, settings, hardware and seed), keyed by report label."""
    notes: list[str]
    records: list[Record]
    fitted_sets: str = ""
    """A paragraph that states which of the question sets the gate was fitted on."""


def serialize_result(result: RunResult) -> bytes:
    """Return the contents of records.json for `result`."""
    records = [
        {name: value for name, value in vars(record).items() if name != "transcript"}
        for record in result.records
    ]
    return orjson.dumps(vars(result) | {"records": records}, option=orjson.OPT_INDENT_2)

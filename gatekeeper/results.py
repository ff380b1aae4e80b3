"""The pipeline's input (`Query`) and its results (`Context`, `Answer`, `Ranked`)."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

History = Sequence[Mapping[str, Any]]
"""Earlier chat messages in OpenAI's Chat Completions format, oldest first."""

NOT_FOUND_ANSWER = "Not found."
EXTRACTIVE_ANSWER_HEADER = (
    "Extracted from the documents, word for word (no answer model is configured):"
)
COMPUTED_ANSWER_HEADER = "Computed from the documents (no answer model is configured):"

GAP_MARKER = "[…]"
LOW_CONFIDENCE_WARNING = "Low confidence: the passages probably do not answer the question."

IntentKind = Literal[
    "lookup", "list", "count", "distinct", "sum", "average", "minimum", "maximum", "most_common",
    "latest", "first", "compare", "summary",
]  # fmt: skip


@dataclass(frozen=True)
class Intent:
    """What a question asks for, judged from its wording alone."""

    kind: IntentKind = "lookup"
    probability: float = 1.0
    """The classifier's probability of `kind`."""
    is_negated: bool = False
    """Whether the question asks for the items that do not meet a condition."""


@dataclass(frozen=True)
class Query:
    """A validated question with its conversation history."""

    question: str
    """The question as the user wrote it, which goes into the prompt."""
    search_text: str
    """The question made standalone with terms from earlier turns, for retrieval and scoring."""
    turns: Sequence[dict[str, str]] = ()
    """The recent chat messages that go into the prompt."""
    previous_question: str = ""
    """The user's previous message, which often names the subject that a follow-up omits."""
    intent: Intent = Intent()
    earlier_texts: Sequence[tuple[str, str]] = ()
    """The role and text of recent messages, without credentials, that may name the subject."""


@dataclass(frozen=True)
class Quote:
    """A verbatim sentence, line or table row that the prompt contains."""

    text: str
    location: str
    """Its location in the document, such as "line 12" or "page 3"."""
    passage_offset: int
    """Its character offset in `Passage.text`."""
    lead: str = ""
    """The table header, config stanza line or list introduction that precedes it in the prompt."""
    start: int | None = None
    """Its character offset in the document, as for `Passage.start`."""
    end: int | None = None


@dataclass(frozen=True)
class Extract:
    """The part of a passage that is printed as the answer if no answer model is configured."""

    text: str
    """The unmasked text below its heading, with a marker at each gap."""
    location: str
    quotes: list[Quote]
    """Each run of consecutive sentences in `text`."""


@dataclass(frozen=True)
class Passage:
    """One or more consecutive chunks that the prompt contains, in whole or in part."""

    label: str
    """Its label in the prompt. The answer cites it as `[label]`."""
    source: str
    """The id of its document."""
    title: str
    location: str
    score: float
    """The score of the best candidate that it shows."""
    facts: list[str]
    """The sentences extracted as evidence, most relevant first."""
    text: str
    """The full text of the chunks."""
    quotes: list[Quote]
    """Every sentence of `text` that the prompt contains, in document order."""
    shown: str = ""
    """The quotes with their heading and leads, masked as in the prompt, without label or title."""
    extract: Extract | None = None
    """What an extracted answer prints of this passage, if anything."""
    metadata: dict[str, Any] = field(default_factory=dict)
    """A copy of its document's metadata, which the prompt does not contain."""
    start: int | None = None
    """The character offset of `text` in the document; None if it is unknown."""
    end: int | None = None
    """The exclusive end offset; None if `start` is."""


@dataclass(frozen=True)
class Candidate:
    """A scored chunk and its selection status."""

    source: str
    location: str
    score: float
    fate: str
    """The selection status: "kept", or the reason that the chunk was dropped."""
    judge: str
    """The name of the model or method that produced the score."""
    note: str
    """Why the language model's reply for this chunk was not used; empty otherwise."""
    tokens: int
    via: str = ""
    """The entity whose link retrieved it, or "paraphrase"; empty for the first retrieval pass."""
    label: str = ""
    """The label of the passage that shows it; empty if the prompt does not."""
    unsupported_fact_count: int = 0
    """The number of facts that the scorer wrote for it and that it does not support."""
    text: str = ""
    """The unmasked text of the chunk."""
    reason: str = ""
    """Why it was kept or dropped, in sentences for a user."""
    display_score: str = ""
    """`score` rounded down, so that it stays on its side of the threshold."""
    position: int = 0
    """The zero-based index of the chunk in its document."""


@dataclass(frozen=True)
class Ranked:
    """The result of `rerank` for one passage."""

    index: int
    """The passage's zero-based index in the input."""
    score: float
    facts: list[str]
    """The evidence sentences, most relevant first; empty if `score` is below the threshold."""


@dataclass(frozen=True)
class ComputedValue:
    """A value computed over all rows of a table or lines of a log, or why it is withheld."""

    source: str
    """The id of the document."""
    title: str
    operation: str = ""
    """What was computed, such as "count" or "sum of price"."""
    value: str = ""
    """The result; empty if it is withheld."""
    condition: str = ""
    """The filter that was applied, such as `depot = "Oslo"`; empty if there is none."""
    examined_count: int = 0
    matched_count: int = 0
    unit: str = "rows"
    """What the two counts count: "rows" or "lines"."""
    location: str = ""
    """The location of the examined rows in the document."""
    source_header: str = ""
    """The header of the examined table; empty if the whole document was examined."""
    header: str = ""
    """The table header above `rows`, if any."""
    rows: list[str] = field(default_factory=list)
    """Matching rows, or one row for each group of them."""
    omitted_count: int = 0
    """The number of further rows that `rows` omits."""
    is_list: bool = False
    """Whether `rows` is the answer, as opposed to a sample."""
    reason: str = ""
    """Why the value is withheld, as a lowercase clause; empty if it is not."""
    subtotals: list[str] = field(default_factory=list)
    """Results for narrower conditions, each with its condition. They are never withheld."""


@dataclass(frozen=True)
class Context:
    """The evidence for one question, and the prompt built from it."""

    question: str
    messages: list[Any]
    """The prompt as role and content dicts, typed `Any` so that every chat client accepts it."""
    text: str
    """The evidence block of the prompt."""
    tokens: int
    """The token count of `text`."""
    passages: list[Passage]
    """The passages in the prompt, best first."""
    candidates: list[Candidate] = field(default_factory=list)
    """Every scored chunk, best first."""
    query: str = ""
    """The search text: the question with spelling corrected and terms from earlier turns added."""
    tail_shrunk: bool = False
    """Whether the best passage, which ends the evidence, was shortened to fit the budget."""
    partial: bool = False
    """Whether relevant evidence was omitted, so a list or count may be incomplete."""
    is_list: bool = False
    """Whether every matching line that fits was added, beyond the `keep` and `facts` limits."""
    reason: str = ""
    """Why `passages` is empty, if it is."""
    warnings: list[str] = field(default_factory=list)
    seconds: dict[str, float] = field(default_factory=dict)
    """The duration of each stage. They add up to the duration of the call."""
    scorer_prompt_tokens: int = 0
    scorer_output_tokens: int = 0
    low_confidence: bool = False
    """Whether the passages probably do not answer the question."""
    computed: ComputedValue | None = None
    """The value computed for an aggregate question. Unless withheld, it is also `passages[0]`."""
    written_fact_count: int = 0
    """The number of facts that the scorer wrote for all candidates, with `scorer_method="json"`."""
    unsupported_fact_count: int = 0
    """How many of those were dropped, because their chunks do not support them."""
    threshold: float = 0.0
    """The `threshold` setting that selected the candidates."""

    @property
    def tokens_before(self) -> int:
        """The total token count of all candidates, before selection."""
        return sum(candidate.tokens for candidate in self.candidates)

    @property
    def tokens_saved(self) -> int:
        """`tokens_before - tokens`. Negative if labels and neighbours outweigh what was dropped."""
        return self.tokens_before - self.tokens

    def to_dict(self) -> dict[str, Any]:
        """Return all fields and properties as a JSON-serializable dict."""
        import orjson

        # The JSON round trip is ten times faster than `asdict`.
        values: dict[str, Any] = orjson.loads(orjson.dumps(self))
        token_counts = {"tokens_before": self.tokens_before, "tokens_saved": self.tokens_saved}
        return {"low_confidence": self.low_confidence} | values | token_counts


@dataclass(frozen=True)
class Citation:
    """One `[label]` in an answer. If `in_prompt` is false, the source fields are empty."""

    label: str
    in_prompt: bool
    """Whether the prompt contains a passage with this label."""
    source: str = ""
    location: str = ""
    quote: str = ""
    metadata: dict[str, Any] = field(default_factory=dict, hash=False)
    """A copy of its document's metadata."""
    start: int | None = None
    """The character offset of `quote` in the document; None if it is unknown."""
    end: int | None = None
    """The exclusive end offset; None if `start` is."""


@dataclass(frozen=True)
class Answer:
    """The answer to a question, with its citations and the context that it was based on."""

    text: str
    found: bool
    """False if the answer is "Not found."."""
    citations: list[Citation]
    context: Context
    model: str | None = None
    """The name of the answer model; None if no model was called."""
    host: str | None = None
    """The host that received the prompt; None if no model was called."""
    extracted: bool = False
    """Whether `text` is verbatim evidence because no answer model is configured."""
    warnings: list[str] = field(default_factory=list)
    prompt_tokens: int = 0
    output_tokens: int = 0
    seconds: dict[str, float] = field(default_factory=dict)
    """The durations of the context's stages, then `answer`, which includes `first token`."""
    finish_reason: str = "stop"
    """The value that the answer model's server reported; `length` if `text` is truncated."""

    @property
    def all_warnings(self) -> list[str]:
        """The warnings of the context and of the answer, without duplicates."""
        return list(dict.fromkeys(self.context.warnings + self.warnings))

    def to_dict(self, *, explain: bool = False) -> dict[str, Any]:
        """Return the answer and its context as one JSON-serializable dict.

        `explain=True` adds the context's `candidates`, `messages` and `text`.
        """
        context = self.context.to_dict()
        if not explain:
            del context["candidates"], context["messages"], context["text"]
        values = {
            name: value for name, value in vars(self).items() if name not in ("text", "context")
        }
        values |= {"citations": list(map(asdict, self.citations)), "warnings": self.all_warnings}
        return {
            "low_confidence": context["low_confidence"],
            "answer": self.text,
            **context,
            **values,
        }

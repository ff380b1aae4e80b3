"""Builds the answer from the passages' extracts when no answer model is configured."""

from gatekeeper.generation.citations import build_citation
from gatekeeper.results import (
    COMPUTED_ANSWER_HEADER,
    EXTRACTIVE_ANSWER_HEADER,
    GAP_MARKER,
    LOW_CONFIDENCE_WARNING,
    Answer,
    Context,
)

_MAX_SINGLE_ROW_CHARS = 200


def build_extracted_answer(context: Context, model: str | None) -> Answer:
    """Print the extract of each passage that has one and its label. `model` was not asked."""
    extracts = [(passage, passage.extract) for passage in context.passages if passage.extract]
    computed = context.computed
    is_computed = bool(computed and (computed.value or computed.subtotals))
    has_multiple_sources = len({passage.source for passage, _ in extracts}) > 1
    sections = [
        # Which document says it may be part of the answer.
        f"{extract.text}\n[{passage.label}]" + f" {passage.title}" * has_multiple_sources
        for passage, extract in extracts
    ]
    header = [LOW_CONFIDENCE_WARNING] * context.low_confidence
    header.append(COMPUTED_ANSWER_HEADER if is_computed else EXTRACTIVE_ANSWER_HEADER)
    if len(extracts) == 1 and not is_computed:
        header += _format_single_row(extracts[0][1].text)
    warnings = []
    if model:
        warnings.append(f"{model} was not asked. Set OPENAI_API_KEY or --base-url to use it.")
    return Answer(
        text="\n\n".join(["\n".join(header), *sections]),
        found=True,
        citations=[
            build_citation(passage, quote)
            for passage, extract in extracts
            for quote in extract.quotes
        ],
        context=context,
        extracted=True,
        warnings=warnings,
        seconds=dict(context.seconds),
    )


def _format_single_row(extract_text: str) -> list[str]:
    """Return a line such as "Locker: 31, Deposit: 217" if the extract is one short table row."""
    lines = [line for line in extract_text.splitlines() if line and line != GAP_MARKER]
    rows = lines if lines[0].startswith("|") else lines[1:]  # A heading may precede the table.
    is_table = len(rows) == 3 and all(row.startswith("|") for row in rows)
    if not is_table or len(rows[0] + rows[2]) > _MAX_SINGLE_ROW_CHARS:
        return []
    names, _, values = (row.strip("|").split("|") for row in rows)
    cells = [(name.strip(), value.strip()) for name, value in zip(names, values, strict=False)]
    if len(names) != len(values) or not all(map(all, cells)):
        return []
    return [", ".join(map(": ".join, cells))]

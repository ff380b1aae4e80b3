"""Render the report's question explorer: a section with its own style, script and data."""

import gzip
from base64 import b64encode
from collections import defaultdict
from collections.abc import Sequence
from importlib.resources import files
from itertools import count
from string import Template
from typing import Any

import orjson

from gatekeeper.evaluation.causes import CAUSES, Cause
from gatekeeper.evaluation.records import Record, Transcript
from gatekeeper.evaluation.summary import REFERENCE_METHOD

_MISSES = CAUSES | {
    "wrong_answer": Cause(
        "Wrong answer",
        "The answer does not contain an expected one. Use a stronger answer model, or add the "
        "answer's wording to the expected answers if it is right.",
    ),
    "not_refused": Cause(
        "Answered an unanswerable question",
        "Use a stronger answer model, or raise --threshold.",
        "Use a stronger answer model.",
    ),
}
_OTHER_OUTCOMES = {
    "found": "Evidence found",
    "refused": "Abstained, as expected",
    "correct_answer": "Correct answer",
    "flagged": "Low confidence, as expected",
    "unscored": "No evidence to look for",
}
_GZIP_LEVEL = 4


def render_question_explorer(records: Sequence[Record]) -> str:
    """Return an HTML section in which each question of `records` can be found and opened.

    The list's data is plain JSON. The contexts share their lines, and are compressed: the script
    decodes them when the first question is opened.
    """
    variants = {(record.method, record.budget): record for record in records}
    variant_indexes = {key: index for index, key in enumerate(variants)}
    line_indexes: defaultdict[str, int] = defaultdict(count().__next__)
    questions: dict[tuple[str, str], dict[str, Any]] = {}
    details: dict[tuple[str, str], dict[str, Any]] = {}
    for record in records:
        if (transcript := record.transcript) is None:
            continue
        key = record.dataset, record.question_id
        if key not in questions:
            questions[key] = {
                "set": record.dataset,
                "id": record.question_id,
                "kind": record.kind,
                "text": transcript["question"],
                "outcomes": [None] * len(variants),
            }
            details[key] = {
                "history": transcript["history"],
                "answers": transcript["expected_answers"],
                "evidence": transcript["expected_evidence"],
                "records": [None] * len(variants),
            }
        index = variant_indexes[record.method, record.budget]
        questions[key]["outcomes"][index] = _get_outcome(record)
        details[key]["records"][index] = _describe_record(record, transcript, line_indexes)
    detail_json = orjson.dumps({"lines": list(line_indexes), "questions": list(details.values())})
    overview = {
        "outcomes": {name: {"isMiss": True, **cause._asdict()} for name, cause in _MISSES.items()}
        | {name: {"isMiss": False, "label": label} for name, label in _OTHER_OUTCOMES.items()},
        "variants": [
            {"method": record.method, "budget": record.budget, "scorer": record.scorer}
            for record in variants.values()
        ],
        "referenceMethod": REFERENCE_METHOD,
        "questions": list(questions.values()),
    }
    return Template(_read_asset("explorer.html")).substitute(
        style=_read_asset("explorer.css"),
        script=_read_asset("explorer.js"),
        # An unescaped "<" could end the script element.
        overview=orjson.dumps(overview).decode().replace("<", "\\u003c"),
        details=b64encode(gzip.compress(detail_json, _GZIP_LEVEL, mtime=0)).decode(),
    )


def _get_outcome(record: Record) -> str:
    """Return the key of `record` in `_MISSES` or `_OTHER_OUTCOMES`."""
    if record.cause:
        return record.cause
    if record.contains == 0:
        return "wrong_answer" if record.answerable else "not_refused"
    if record.recalled:
        return "found"
    if record.answerable:
        return "correct_answer" if record.contains else "unscored"
    if record.abstained:
        return "refused"
    return "flagged" if record.flagged else "unscored"


def _describe_record(
    record: Record, transcript: Transcript, line_indexes: defaultdict[str, int]
) -> dict[str, Any]:
    return {
        "lines": [line_indexes[line] for line in transcript["context"].split("\n")],
        "highlights": transcript["highlights"],
        "tokens": record.context_tokens,
        "answer": transcript["answer"],
        "skipped": record.skipped,
        "traces": record.evidence,
        "isGate": record.flagged is not None,
    }


def _read_asset(name: str) -> str:
    return (files("gatekeeper.evaluation") / "templates" / name).read_text(encoding="utf-8")

"""Determine from their content whether the gate was fitted on the evaluated questions."""

from collections.abc import Iterable

from gatekeeper.evaluation.digests import compute_digest
from gatekeeper.evaluation.questions import Question, QuestionSet, normalize_text
from gatekeeper.scoring.calibration import load_calibration

_DIGEST_LENGTH = 10


def compute_question_digests(questions: Iterable[Question]) -> list[str]:
    """Return a hash of the normalized text and evidence of each of `questions` that has evidence.

    The evidence distinguishes a generic question from the same one about other documents.
    """
    return [
        compute_digest(
            normalize_text(question.question),
            sorted(sorted(map(normalize_text, group)) for group in question.evidence),
        )[:_DIGEST_LENGTH]
        for question in questions
        if question.evidence
    ]


def describe_fitted_sets(question_sets: Iterable[QuestionSet]) -> str:
    """Return a paragraph that states which of `question_sets` the calibration was fitted on.

    Sets with the same name are pooled. The result is empty if no question has evidence.
    """
    questions_by_set: dict[str, list[Question]] = {}
    for question_set in question_sets:
        questions_by_set.setdefault(question_set.name, []).extend(question_set.questions)
    fitted_digests = set(load_calibration().question_digests)
    fitted_names, generated_names, unseen_names = [], [], []
    for name, questions in questions_by_set.items():
        digests = compute_question_digests(questions)
        fitted_count = sum(digest in fitted_digests for digest in digests)
        if 0 < fitted_count < len(digests):
            fitted_names.append(f"{name} ({fitted_count} of {len(digests)} questions)")
        elif fitted_count:
            fitted_names.append(name)
        elif any(question.depth is not None for question in questions):
            generated_names.append(name)  # Only the needle generator sets a depth.
        elif digests:
            unseen_names.append(name)
    sentences = []
    if fitted_names:
        sentences.append(f"The gate was fitted on the questions of {', '.join(fitted_names)}.")
    if generated_names:
        sentences.append(
            f"The gate was tuned on the generator of {', '.join(generated_names)}, "
            "with other seeds or sizes."
        )
    if sentences:
        sentences.append("Its results on other data may be lower.")
    if unseen_names:
        sentences.append(f"The gate was not fitted on the questions of {', '.join(unseen_names)}.")
    return " ".join(sentences)

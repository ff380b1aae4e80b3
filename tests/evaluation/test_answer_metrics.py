import pytest

from gatekeeper.evaluation.answer_metrics import compute_accuracy, find_unsupported_identifiers


@pytest.mark.parametrize(
    ("answer", "reference", "expected"),
    [
        ("The Eiffel Tower [1].", "eiffel tower", (1, 1, 1)),
        ("It is 10.0.0.1.", "10.0.0.1", (0, 0.5, 1)),
        ("10.0.0.10", "10.0.0.1", (0, 0, 0)),
        ("See [2]", "2", (0, 0, 0)),
        ("1,200", "1200", (1, 1, 1)),
        ("在北京", "北京", (0, 0.8, 1)),
    ],
)
def test_compute_accuracy_uses_best_reference(answer, reference, expected):
    assert compute_accuracy(answer, ["something else", reference]) == pytest.approx(expected)


def test_find_unsupported_identifiers_ignores_evidence_and_question():
    answer = "edge-1 is at 10.0.0.1, not 10.0.0.10 [S1]."
    assert find_unsupported_identifiers(
        answer, evidence="At 10.0.0.10.", question="Where is edge-1?"
    ) == ["10.0.0.1"]

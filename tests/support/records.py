"""Build evaluation records for the tests of the reports."""

from gatekeeper.evaluation.records import Record, RunResult


def make_record(index, method="gatekeeper", **fields):
    """Return the record of the answerable question `index`, with `fields` replacing defaults."""
    defaults = {
        "dataset": "needle",
        "question": "?",
        "budget": 512,
        "kind": ("prose", "log")[index % 2],
        "depth": (0.0, 0.5, 1.0)[index % 3],
        "answerable": True,
        "recalled": True,
        "context_tokens": 400,
        "scorer": "embedded",
    }
    return Record(question_id=str(index), method=method, **defaults | fields)


def make_records(method, recalled_count, question_count=50, **fields):
    """Return `question_count` records of `method`, of which the first `recalled_count` are hits."""
    return [
        make_record(index, method, recalled=index < recalled_count, **fields)
        for index in range(question_count)
    ]


def make_result(records, notes=(), **fields):
    """Return a `RunResult` with `records`, `notes` and the optional `fields`."""
    return RunResult("gatekeeper eval needle", {"Seed": "1"}, list(notes), records, **fields)

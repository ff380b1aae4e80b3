import gzip
import hashlib
import re
import shutil
import subprocess
import sys

import orjson
import pytest

from gatekeeper.evaluation.loading import load_question_sets
from gatekeeper.evaluation.questions import normalize_text

from support.paths import SCRIPT_DIRECTORY
from support.question_sets import write_jsonl

SENTENCE = "Restart the daemon after an upgrade."


@pytest.mark.skipif(not shutil.which("dpkg-deb"), reason="requires dpkg-deb")
def test_build_training_sets_resolves_digests_and_counts_dropped_questions(tmp_path):
    package_root = tmp_path / "package"
    (package_root / "DEBIAN").mkdir(parents=True)
    (package_root / "DEBIAN").chmod(0o755)
    (package_root / "DEBIAN" / "control").write_text(
        "Package: demo\nVersion: 2\nArchitecture: all\nMaintainer: Test\nDescription: Test\n"
    )
    (package_root / "guide.md.gz").write_bytes(gzip.compress(f"Read this. {SENTENCE}".encode()))
    subprocess.run(["dpkg-deb", "--build", package_root, tmp_path / "demo_2_all.deb"], check=True)
    write_jsonl(tmp_path / "qa/faq/corpus.jsonl", [{"id": "guide.md", "text": SENTENCE}])
    digest = hashlib.sha256(normalize_text(SENTENCE).encode()).hexdigest()[:10]
    rows = [
        {"id": "1", "kind": "lookup", "question": "When?", "evidence": {"guide.md": [digest]}},
        {"id": "2", "kind": "list", "question": "How?", "evidence": {"guide.md": [digest, "0"]}},
        {"id": "3", "kind": "unanswerable", "question": "Who?", "evidence": {}},
    ]
    for name in ("demo", "faq"):
        write_jsonl(tmp_path / "labels" / f"{name}.jsonl", rows)
    package = {"name": "demo", "version": "1", "files": ["guide.md.gz", "removed.md"]}
    definitions = {"demo": {"packages": [package]}, "faq": {"qa_set": "faq"}}
    (tmp_path / "labels" / "corpora.json").write_bytes(orjson.dumps(definitions))

    command = [sys.executable, SCRIPT_DIRECTORY / "build_training_sets.py", tmp_path / "qa"]
    command += [tmp_path / "sets", "--packages", tmp_path, "--labels", tmp_path / "labels"]
    process = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "demo: 2 questions, 1 dropped" in process.stdout
    assert "not version 1" in process.stderr and "does not contain removed.md" in process.stderr
    question_sets = load_question_sets(tmp_path / "sets", excluded_directory=tmp_path / "out")
    assert [question_set.name for question_set in question_sets] == ["demo", "faq-training"]
    for question_set in question_sets:
        assert [question.evidence for question in question_set.questions] == [((SENTENCE,),), ()]


def test_training_labels_contain_only_digests_as_evidence():
    directory = SCRIPT_DIRECTORY.parent / "eval" / "training"
    for name in orjson.loads((directory / "corpora.json").read_bytes()):
        for row in map(orjson.loads, (directory / f"{name}.jsonl").read_bytes().splitlines()):
            assert row.keys() <= {"id", "kind", "question", "document", "evidence"}
            digests = [digest for group in row["evidence"].values() for digest in group]
            assert all(re.fullmatch("[0-9a-f]{10}", digest) for digest in digests)
            assert bool(digests) != (row["kind"] == "unanswerable")

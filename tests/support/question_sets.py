"""Labelled question sets for the evaluation tests."""

from dataclasses import replace

import orjson

from gatekeeper import Settings
from gatekeeper.evaluation.endpoints import ModelConfig
from gatekeeper.evaluation.loading import read_documents
from gatekeeper.evaluation.questions import Question, QuestionSet
from gatekeeper.evaluation.runner import RunConfig, Runner
from gatekeeper.evaluation.variants import build_variants

from support.paths import EXAMPLE_DIRECTORY

SMALL_CHUNK_SETTINGS = Settings(chunk_tokens=40)
FIRMWARE_QUESTION = Question("1", "Which firmware fixes BGP flaps?", ("7.2",), (("Firmware 7.2",),))
SUPPORT_QUESTION = Question("2", "When does the support contract end?", ("never",))
EXAMPLE_QUESTION_SET = QuestionSet(
    "example",
    read_documents(EXAMPLE_DIRECTORY, excluded_directory=EXAMPLE_DIRECTORY / "out"),
    [FIRMWARE_QUESTION, SUPPORT_QUESTION],
)


def write_jsonl(path, rows):
    """Write `rows` to `path` as JSON Lines, creating the parent directories."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(b"\n".join(map(orjson.dumps, rows)))


def write_multi_corpus_set(directory):
    """Write a set with two corpora, whose files have the same name, and return `directory`."""
    for corpus, port in (("alpha", 8080), ("beta", 9090)):
        path = directory / "corpora" / corpus / "manuals" / "setup.html"
        path.parent.mkdir(parents=True)
        path.write_text(f"<h1>Setup</h1><h2>Network</h2><p>The server listens on port {port}.</p>")
    question = "Which port does the server listen on?"
    rows = [
        {"corpus": "alpha", "question": question, "answer": "port 8080", "kind": "lookup"},
        {"corpus": "beta", "question": question, "answer": "port 9090", "kind": "table"},
        {"corpus": "alpha", "question": "Who won?", "answer": "server", "kind": "unanswerable"},
    ]
    write_jsonl(directory / "questions.jsonl", rows)
    return directory


def run_questions(work_directory, documents, questions, methods, budgets, **overrides):
    """Evaluate `questions` with small chunks and the setting `overrides`; return the records."""
    settings = replace(SMALL_CHUNK_SETTINGS, **overrides)
    models = ModelConfig.from_settings(settings)
    config = RunConfig(build_variants(methods, budgets), settings, models, work_directory)
    return Runner(QuestionSet("set", documents, questions), config).run_evaluation()

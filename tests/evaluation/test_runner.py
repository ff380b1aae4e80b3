from contextlib import closing
from dataclasses import replace
from http.client import HTTPConnection
from urllib.parse import urlsplit

import orjson
import pytest

from gatekeeper.chunking.document import Document
from gatekeeper.errors import InputError, ModelError
from gatekeeper.evaluation import runner as runner_module
from gatekeeper.evaluation.conditions import describe_environment
from gatekeeper.evaluation.digests import compute_digest
from gatekeeper.evaluation.endpoints import ModelConfig
from gatekeeper.evaluation.haystacks import compute_max_haystack_tokens
from gatekeeper.evaluation.questions import QuestionSet
from gatekeeper.evaluation.runner import RunConfig, Runner
from gatekeeper.evaluation.variants import build_variants

from support.question_sets import (
    EXAMPLE_QUESTION_SET,
    FIRMWARE_QUESTION,
    SMALL_CHUNK_SETTINGS,
    SUPPORT_QUESTION,
)
from support.servers import build_error_response, build_stream_response


@pytest.fixture
def make_runner(tmp_path):
    def create_runner(
        methods,
        question_set=EXAMPLE_QUESTION_SET,
        window=None,
        use_llm_summaries=False,
        **overrides,
    ):
        settings = replace(SMALL_CHUNK_SETTINGS, **overrides)
        models = ModelConfig.from_settings(settings, context_window=window)
        config = RunConfig(
            build_variants(methods, [150]), settings, models, tmp_path, use_llm_summaries
        )
        return Runner(question_set, config)

    return create_runner


def test_runner_resumes_only_under_identical_conditions(make_runner, monkeypatch):
    methods = ["naive", "gatekeeper"]

    def list_pending_questions(*arguments, **overrides):
        tasks = make_runner(methods, *arguments, **overrides).list_pending_tasks()
        return [question for question, _ in tasks]

    first_question_only = replace(EXAMPLE_QUESTION_SET, questions=[FIRMWARE_QUESTION])
    records = make_runner(methods, first_question_only).run_evaluation()
    assert [record.answer for record in records] == [None, None]
    assert list_pending_questions() == [SUPPORT_QUESTION]
    assert make_runner(methods).run_evaluation()[:2] == records
    assert not list_pending_questions()

    fewer_documents = replace(EXAMPLE_QUESTION_SET, documents=EXAMPLE_QUESTION_SET.documents[1:])
    relabelled = replace(EXAMPLE_QUESTION_SET, questions=[replace(FIRMWARE_QUESTION, answers=())])
    assert len(list_pending_questions(keep=2)) == 2
    assert len(list_pending_questions(fewer_documents)) == 2
    assert list_pending_questions(relabelled)
    monkeypatch.setattr(runner_module, "compute_source_digest", lambda: "edited")
    assert len(list_pending_questions()) == 2


def test_runner_incidental_settings_keep_saved_records(make_runner):
    incidental_overrides = {
        "index": "postgresql://user:secret@localhost/db",
        "cache_seconds": 5,
        "cache_megabytes": 1,
        "cache_timeout": 9.0,
        "server_key": "secret",
        "proxy_level": 3,
        "threads": 7,
    }
    make_runner(["full"]).run_evaluation()
    assert not make_runner(["full"], **incidental_overrides).list_pending_tasks()
    settings = replace(SMALL_CHUNK_SETTINGS, **incidental_overrides)
    assert describe_environment(settings, 0)["Settings"] == "chunk_tokens=40"


def test_compute_digest_is_stable_across_runs():
    assert compute_digest("a", 1) == "391d545b6971354e"


def test_runner_after_server_error_keeps_completed_records(make_runner, scripted_server, tmp_path):
    server = scripted_server
    server.script = lambda request: (
        build_stream_response("x")
        if "BGP flaps?" in request.prompt
        else build_error_response(401, "no")
    )
    with pytest.raises(ModelError):
        make_runner(["naive"], base_url=server.url).run_evaluation()
    [journal] = (tmp_path / "records").iterdir()
    journal.write_bytes(journal.read_bytes() + b'\n["truncated", {"data')
    server.received.clear()
    server.script = lambda request: build_stream_response("y")
    records = make_runner(["naive"], base_url=server.url).run_evaluation()
    assert [record.answer for record in records] == ["x", "y"]
    assert not make_runner(["naive"], base_url=server.url).list_pending_tasks()


@pytest.mark.parametrize(
    ("response", "window", "reason", "request_count"),
    [
        (build_stream_response("x"), 300, "exceeds the window of 300", 0),
        (build_error_response(400, "maximum context length is 300"), None, "refused", 2),
        # A plausible token count that does not increase when the prompt is padded.
        (
            build_stream_response("x", usage={"prompt_tokens": 3000}),
            None,
            "cut the prompt to 3,000",
            2,
        ),
    ],
)
def test_runner_prompt_exceeding_context_window_is_skipped_with_reason(
    make_runner, scripted_server, response, window, reason, request_count
):
    scripted_server.script = lambda request: response
    records = make_runner(["full"], window=window, base_url=scripted_server.url).run_evaluation()
    assert all(reason in record.skipped and record.answer is None for record in records)
    assert sum(bool(request.body) for request in scripted_server.received) == request_count


def test_runner_detects_prompt_truncated_by_ollama(make_runner, ollama_url, scripted_server):
    def forward_to_ollama(request):
        """Set a small window through Ollama's native API: filling the default takes minutes."""
        options = {"num_ctx": 256, "num_predict": 2, "temperature": 0}
        body = {key: request.body[key] for key in ("model", "messages")}
        with closing(HTTPConnection(urlsplit(ollama_url).netloc, timeout=120)) as ollama:
            ollama.request(
                "POST", "/api/chat", orjson.dumps(body | {"options": options, "stream": False})
            )
            reply = orjson.loads(ollama.getresponse().read())
        usage = {"prompt_tokens": reply["prompt_eval_count"]}
        return build_stream_response(reply["message"]["content"], usage=usage)

    scripted_server.script, scripted_server.models = forward_to_ollama, ["smollm2-360m"]
    documents = [Document("short", "Firmware 7.2 fixes flaps."), Document("long", "1 2 3. " * 50)]
    questions = [
        replace(FIRMWARE_QUESTION, id=document.id, document=document.id) for document in documents
    ]
    question_set = QuestionSet("two", documents, questions)
    runner = make_runner(["full"], question_set, base_url=scripted_server.url)
    short_record, long_record = runner.run_evaluation()
    assert short_record.answer and not short_record.skipped
    assert short_record.seconds["first token"] > 0
    assert "cut the prompt" in long_record.skipped and long_record.answer is None


def test_runner_with_llm_summaries_uses_answer_model(make_runner, scripted_server):
    scripted_server.script = lambda request: build_stream_response("Written by the model.")
    question_set = QuestionSet("one", EXAMPLE_QUESTION_SET.documents[-1:], [SUPPORT_QUESTION])
    runner = make_runner(
        ["raptor"], question_set, use_llm_summaries=True, base_url=scripted_server.url
    )
    assert [record.method for record in runner.run_evaluation()] == ["RAPTOR"]
    *leaves, root = runner.corpus.get_tree(None, None).passages
    assert root.text == "Written by the model." and not root.source
    assert any(
        leaves[0].text in request.prompt for request in scripted_server.received if request.body
    )


def test_compute_max_haystack_tokens_small_window_raises():
    with pytest.raises(InputError, match="too small for a haystack"):
        compute_max_haystack_tokens(
            ModelConfig.from_settings(SMALL_CHUNK_SETTINGS, context_window=300)
        )

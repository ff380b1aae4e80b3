"""The cause of each miss, from runs of the real pipeline."""

import orjson
import pytest

from gatekeeper import Document
from gatekeeper.evaluation.questions import Question
from gatekeeper.evaluation.records import RunResult, serialize_result
from gatekeeper.evaluation.transcripts import MAX_FULL_CONTEXT_CHARS

from support.question_sets import EXAMPLE_QUESTION_SET, FIRMWARE_QUESTION, run_questions
from support.servers import build_stream_response

DOCUMENTS = EXAMPLE_QUESTION_SET.documents
FIRMWARE = FIRMWARE_QUESTION.question
FIX = "Firmware 7.2 fixes the BGP flaps"
FAULT = "BGP sessions flap when more than 200 peers"
LAW = "governed by the laws of Latvia"
SECRET = "Vk7mQz24Lp"
SECRET_DOCUMENT = Document("wifi.txt", f"The guest network is Heron. The password is {SECRET}.")
SECRET_QUESTION = Question("1", "What is the guest network's password?", (SECRET,), ((SECRET,),))
DEPOT_FACT = "The depot closes at 15:30 on Fridays."
DEPOT = Document("a", f"{DEPOT_FACT} Gulls nest on the roof and leave in autumn.", "Depot")
DEPOT_QUESTION = "When does the depot close on Fridays?"
DEPOT_OVERRIDES = {"documents": [DEPOT], "facts": 1, "tail": False}
ORDERS = Document(
    "orders.md",
    "| Order | Depot |\n|---|---|\n"
    + "\n".join(f"| A{100 + index} | {'Oslo' if index % 3 else 'Riga'} |" for index in range(30)),
)


@pytest.fixture(scope="module")
def work_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("work")


@pytest.fixture
def run_question(work_directory):
    def run(question, method="gatekeeper", budget=None, documents=DOCUMENTS, **overrides):
        [record] = run_questions(
            work_directory, documents, [question], [method], [budget], **overrides
        )
        return record

    return run


def build_question(text, *evidence, **fields):
    return Question("1", text, evidence=tuple((string,) for string in evidence), **fields)


def get_highlighted_texts(record):
    transcript = record.transcript
    return [transcript["context"][start:end] for start, end in transcript["highlights"]]


@pytest.mark.parametrize(
    ("question", "evidence", "overrides", "cause"),
    [
        (FIRMWARE, "Firmware 9.9 fixes everything", {}, "not_in_documents"),
        (FIRMWARE, LAW, {"candidates": 2, "keep": 2}, "not_retrieved"),
        (FIRMWARE, LAW, {}, "not_read"),
        (FIRMWARE, LAW, {"read_all": True}, "under_threshold"),
        (FIRMWARE, FAULT, {"keep": 1, "threshold": 0.01, "tail": False}, "outside_top"),
        (DEPOT_QUESTION, "Gulls nest", DEPOT_OVERRIDES, "cut_from_passage"),
        (FIRMWARE, FIX, {"budget": 10}, "cut_by_budget"),
        ("How do I bake sourdough bread?", LAW, {"read_all": True}, "abstained"),
    ],
)
def test_gate_miss_records_the_stage_that_lost_it(
    run_question, question, evidence, overrides, cause
):
    record = run_question(build_question(question, evidence), **overrides)
    [trace] = record.evidence
    assert (record.recalled, record.cause, trace["cause"]) == (False, cause, cause)
    assert bool(trace["source"]) == (cause != "not_in_documents")
    is_ranked = cause not in ("not_in_documents", "not_retrieved")
    assert (trace["rank"] is not None, trace["score"] is not None) == (is_ranked, is_ranked)


@pytest.mark.parametrize(
    ("method", "budget", "evidence", "overrides", "cause"),
    [
        ("full", None, "Firmware 9.9", {}, "not_in_documents"),
        ("top5", None, LAW, {}, "outside_top"),
        ("naive", 100, LAW, {}, "cut_by_budget"),
        ("raptor", 100, LAW, {}, "cut_by_budget"),
        ("rerank", 900, LAW, {"candidates": 2, "keep": 2}, "not_retrieved"),
        ("ordered", 2000, "to 240 seconds. Release 7.2 Firmware 7.2 fixes", {}, "split"),
    ],
)
def test_baseline_miss_records_the_stage_that_lost_it(
    run_question, method, budget, evidence, overrides, cause
):
    record = run_question(build_question(FIRMWARE, evidence), method, budget, **overrides)
    assert record.cause == cause


def test_gate_hit_records_rank_score_and_highlight(run_question):
    record = run_question(build_question(DEPOT_QUESTION, "CLOSES, at 15.30"), documents=[DEPOT])
    [trace] = record.evidence
    assert (record.recalled, record.cause, record.scorer) == (True, "", "embedded")
    assert (trace["source"], trace["rank"]) == ("a", 1) and trace["score"] >= 0.6
    assert get_highlighted_texts(record) == ["closes at 15:30"]


def test_gate_sentence_that_a_larger_budget_admits_is_cut_by_budget(run_question):
    question = build_question(DEPOT_QUESTION, DEPOT_FACT, "Gulls nest")
    assert run_question(question, budget=400, documents=[DEPOT]).recalled
    record = run_question(question, budget=26, documents=[DEPOT])
    assert [trace["cause"] for trace in record.evidence] == ["", "cut_by_budget"]


def test_gate_several_misses_record_the_earliest_stage(run_question):
    record = run_question(build_question(FIRMWARE, LAW, FIX, "Firmware 9.9"))
    assert [trace["cause"] for trace in record.evidence] == ["not_read", "", "not_in_documents"]
    assert record.cause == "not_in_documents"


def test_gate_evidence_outside_the_question_document_is_not_in_documents(run_question):
    record = run_question(build_question(FIRMWARE, FIX, document="support-contract.txt"))
    assert record.cause == "not_in_documents"


def test_gate_copy_of_a_better_chunk_is_a_duplicate(run_question):
    copy = f"{DEPOT_FACT} Swifts nest under the eaves in spring, and they stay until August."
    document = Document("a", f"{DEPOT.text}\n\n{copy}")
    question = build_question(DEPOT_QUESTION, "Gulls nest", "Swifts nest")
    record = run_question(question, documents=[document], facts=1, tail=False, threshold=0.01)
    assert [trace["rank"] for trace in record.evidence if trace["cause"] == "duplicate"] == [2]


def test_gate_count_distinguishes_replaced_rows_from_an_uncomputed_value(run_question):
    text = "How many orders have the depot Riga?"
    counted = run_question(build_question(text, "10", kind="count"), documents=[ORDERS])
    assert counted.recalled and set(get_highlighted_texts(counted)) == {"10"}
    assert run_question(build_question(text, "A101 Oslo"), documents=[ORDERS]).cause == "replaced"
    question = build_question(text, "10", kind="count")
    assert run_question(question, "naive", 100, [ORDERS]).cause == "not_computed"


def test_gate_scorer_reply_without_facts_is_no_facts(run_question, scripted_server):
    scripted_server.script = lambda request: build_stream_response('{"score": 0.9, "facts": []}')
    record = run_question(
        build_question(FIRMWARE, FIX),
        scorer_url=scripted_server.url,
        scorer_model="judge-1b",
        scorer_method="json",
    )
    assert (record.cause, record.scorer) == ("no_facts", "judge-1b")


@pytest.mark.parametrize("method", ["gatekeeper", "naive", "full"])
def test_transcript_masks_credentials_unless_masking_is_off(run_question, method):
    record = run_question(SECRET_QUESTION, method, 100, [SECRET_DOCUMENT])
    assert SECRET not in str(record) and "Heron" in record.transcript["context"]
    assert record.cause == ("masked" if method == "gatekeeper" else "")
    unmasked = run_question(SECRET_QUESTION, method, 100, [SECRET_DOCUMENT], mask=False)
    assert get_highlighted_texts(unmasked) == [SECRET]


def test_transcript_with_local_answer_model_masks_context_and_answer(run_question, scripted_server):
    scripted_server.script = lambda request: build_stream_response(f"Use {SECRET} [1].")
    record = run_question(
        SECRET_QUESTION, documents=[SECRET_DOCUMENT], base_url=scripted_server.url
    )
    assert record.recalled and record.contains == 1
    assert SECRET not in str(record.transcript)


def test_transcript_of_long_full_context_keeps_the_text_around_the_evidence(run_question):
    filler = "🙂 The tide comes in. " * 900
    documents = [Document("long", f"{filler}Die Straße ist ﬁnal gesperrt. {filler}")]
    question = build_question("Which road?", "strasse ist final")
    record = run_question(question, "full", documents=documents)
    assert get_highlighted_texts(record) == ["Straße ist ﬁnal"]
    context = record.transcript["context"]
    assert len(context) < MAX_FULL_CONTEXT_CHARS + 200 and context.count("are omitted") == 2


def test_resumed_run_keeps_transcripts_and_records_json_omits_them(tmp_path, monkeypatch):
    arguments = tmp_path, DOCUMENTS, [FIRMWARE_QUESTION], ["rerank", "top5"], [100]
    records = run_questions(*arguments)
    monkeypatch.delattr("gatekeeper.evaluation.runner.build_contexts")
    assert run_questions(*arguments) == records and FIX in records[0].transcript["context"]
    saved = orjson.loads(serialize_result(RunResult("", {}, [], records)))["records"]
    assert [record["scorer"] for record in saved] == ["cross-encoder", "none"]
    assert saved[0]["evidence"] == records[0].evidence and "transcript" not in saved[0]

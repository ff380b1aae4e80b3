"""The report's question explorer, tested in a real Chromium."""

import re
from dataclasses import replace

import pytest
from playwright.sync_api import expect

from gatekeeper import Document
from gatekeeper.evaluation.explorer import render_question_explorer
from gatekeeper.evaluation.questions import Question
from gatekeeper.evaluation.records import RunResult
from gatekeeper.evaluation.report import render_html_report

from support.browser import has_horizontal_overflow, on_each_device, tab_to
from support.question_sets import EXAMPLE_QUESTION_SET, run_questions

MARKUP = "</script><img src=x onerror=alert(1)> $style"
FIX = "Firmware 7.2 fixes the BGP flaps"
QUESTIONS = [
    Question("fix", "Which firmware fixes BGP flaps?", ("7.2",), ((FIX,),), kind="lookup"),
    Question("law", "Which release fixes BGP flaps?", (), (("laws of Latvia",),), kind="lookup"),
    Question("typo", "Which port does SSH use?", (), (("port 2222",),), kind="network"),
    Question("html", f"What is the guest wifi called? {MARKUP}", (), (("called Heron",),)),
    Question("bread", "How do I bake sourdough bread?", kind="unanswerable"),
]


@pytest.fixture(scope="module")
def records(tmp_path_factory):
    wifi = Document("<b>wifi</b>", f"🙂🙂 {MARKUP} The guest wifi is called Heron.")
    documents, methods = [*EXAMPLE_QUESTION_SET.documents, wifi], ["full", "naive", "gatekeeper"]
    return run_questions(tmp_path_factory.mktemp("work"), documents, QUESTIONS, methods, [10, 300])


@pytest.fixture(scope="module")
def report_url(records, tmp_path_factory):
    records = [
        replace(record, dataset="other") if record.question_id == "typo" else record
        for record in records
    ]
    path = tmp_path_factory.mktemp("report") / "report.html"
    path.write_text(render_html_report(RunResult("", {}, [], records)), encoding="utf-8")
    return path.as_uri()


@pytest.fixture
def explorer(page, report_url):
    page.goto(report_url)
    return page.locator("#questions")


def expect_listed_ids(explorer, *question_ids):
    patterns = [re.compile(f"ID {question_id}$") for question_id in question_ids]
    expect(explorer.locator("summary")).to_have_text(patterns)


@on_each_device
def test_explorer_filters_misses_by_cause_kind_set_and_method_with_counts(explorer):
    expect(explorer.get_by_label("All misses (2)")).to_be_checked()
    expect_listed_ids(explorer, "law", "typo")
    explorer.get_by_label("Not read by the scorer (1)").check()
    expect_listed_ids(explorer, "law")
    explorer.get_by_label("All misses").check()
    explorer.get_by_label("Kind").select_option(label="network (1)")
    expect_listed_ids(explorer, "typo")
    explorer.get_by_label("Kind").select_option(label="All kinds (2)")
    explorer.get_by_label("Set", exact=True).select_option(label="set (1)")
    explorer.get_by_label("Method").select_option(label="naive RAG @10 (3)")
    expect(explorer.get_by_label("Cut by the budget (3)")).to_be_visible()
    explorer.get_by_label("Search").fill("WIFI")
    expect_listed_ids(explorer, "html")
    expect(explorer.get_by_role("status")).to_have_text("1 of 5 questions match.")


@on_each_device
def test_explorer_open_question_shows_each_context_with_cause_and_highlight(
    page, explorer, records
):
    explorer.get_by_label("All questions").check()
    explorer.get_by_text(QUESTIONS[0].question).click()
    expect(explorer.locator(".quotation")).to_have_text([f"“{FIX}”", "7.2"])
    expect(explorer.locator("mark")).to_have_text(FIX)
    assert explorer.locator("pre").text_content() == records[4].transcript["context"]
    explorer.get_by_label("gatekeeper @10: Cut by the budget").check()
    expect(explorer.locator(".trace")).to_contain_text(
        re.compile(r"release-notes\.md, lines.* rank \d of \d+ · score \d\.\d\d.*Raise the budget")
    )
    explorer.get_by_label("full context: Evidence found").check()
    explorer.locator("pre").scroll_into_view_if_needed()
    expect(explorer.locator("mark")).to_be_in_viewport()
    assert not has_horizontal_overflow(page)


@on_each_device
def test_explorer_works_by_keyboard(page, explorer):
    tab_to(explorer.get_by_label("All misses"))
    page.keyboard.press("ArrowLeft")
    tab_to(explorer.locator("summary").first)
    page.keyboard.press("Enter")
    tab_to(explorer.get_by_label("gatekeeper @300: Evidence found"))
    page.keyboard.press("ArrowLeft")
    expect(explorer.locator(".trace strong")).to_have_text("Cut by the budget")
    page.keyboard.press("ArrowRight")
    page.keyboard.press("Tab")
    expect(explorer.get_by_role("region", name="Context")).to_be_focused()


def test_explorer_markup_stays_text_and_highlight_follows_emoji(explorer):
    explorer.get_by_label("All questions").check()
    explorer.get_by_text(QUESTIONS[3].question).click()
    explorer.get_by_label("naive RAG @300").last.check()
    expect(explorer.locator("pre")).to_contain_text(f"🙂🙂 {MARKUP}")
    expect(explorer.locator("mark")).to_have_text("called Heron")
    expect(explorer.locator(".trace")).to_contain_text("<b>wifi</b>")
    expect(explorer.locator("img")).to_have_count(0)


def test_explorer_wrong_answer_is_a_miss_and_shows_the_answer(page, records):
    transcript = records[4].transcript | {"answer": "It is 7.3."}
    page.set_content(
        render_question_explorer([replace(records[4], contains=0.0, transcript=transcript)])
    )
    expect(page.get_by_label("Wrong answer (1)")).to_be_visible()
    page.locator("summary").click()
    expect(page.locator(".trace strong")).to_have_text(["Evidence found", "Wrong answer"])
    expect(page.locator(".result .quotation")).to_have_text("It is 7.3.")


def test_explorer_many_questions_share_context_lines_and_load_in_pages(page, records):
    copies = [
        replace(record, question_id=str(index)) for index in range(700) for record in records[:5]
    ]
    html = render_question_explorer(copies)
    assert len(html) < sum(len(record.transcript["context"]) for record in copies) / 10
    page.set_content(html)
    expect(page.locator("summary")).to_have_count(15)
    page.get_by_role("button", name="Show more (685 left)").click()
    expect(page.locator("summary").nth(15)).to_be_focused()

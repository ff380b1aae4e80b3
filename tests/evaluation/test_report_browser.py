"""The HTML report's layout, tested in a real Chromium."""

import pytest
from playwright.sync_api import expect

from gatekeeper.evaluation.report import render_html_report

from support.browser import has_horizontal_overflow, on_each_device, tab_to
from support.records import make_records, make_result

LONG_NAME = "a_question_set_with_a_long_name_that_has_no_spaces_at_all"
METHODS = ["reranker with neighbouring chunks", "search + rerank, document order", "gatekeeper"]


@pytest.fixture(scope="module")
def report_path(tmp_path_factory):
    records = []
    for dataset in ("manuals", LONG_NAME):
        fields = {"dataset": dataset, "seconds": {"search": 0.1, "score": 0.3}, "prompt_tokens": 99}
        records += make_records("full context", 50, budget=None, context_tokens=180_000, **fields)
        for index, method in enumerate(METHODS):
            for budget in (512, 2048):
                records += make_records(
                    method, 25 + 10 * index, budget=budget, context_tokens=budget - index, **fields
                )
    path = tmp_path_factory.mktemp("report") / "report.html"
    html = render_html_report(make_result(records, fitted_sets="The gate was fitted on manuals."))
    path.write_text(html, encoding="utf-8")
    return path


@pytest.fixture
def report_page(page, report_path):
    requested_urls = []
    page.on("request", lambda request: requested_urls.append(request.url))
    page.goto(report_path.as_uri())
    yield page
    assert requested_urls == [report_path.as_uri()]


@on_each_device
def test_report_shows_result_within_two_screens_and_collapses_sets(report_page):
    expect(report_page.get_by_text("gatekeeper leads with 90%").first).to_be_in_viewport()
    expect(report_page.get_by_text("The gate was fitted on manuals.")).to_be_in_viewport()
    for selector in ("#result svg", "#methods dl"):
        box = report_page.locator(selector).bounding_box()
        assert box["y"] + box["height"] < 2 * report_page.viewport_size["height"]
    expect(report_page.locator("#sets table:visible")).to_have_count(0)


@on_each_device
def test_report_with_open_sets_has_legible_charts_and_no_overflow(report_page):
    for summary in report_page.locator("#sets summary, #conditions summary").all():
        summary.click()
    assert not has_horizontal_overflow(report_page)
    labels = report_page.locator("svg text").evaluate_all(
        """labels => labels.map(label => {
            const box = label.getBoundingClientRect();
            const chart = label.ownerSVGElement.getBoundingClientRect();
            const matrix = label.getScreenCTM();
            return {
                size: parseFloat(getComputedStyle(label).fontSize) * Math.hypot(matrix.a, matrix.b),
                overflow: Math.max(chart.left - box.left, box.right - chart.right),
            };
        })"""
    )
    assert min(label["size"] for label in labels) >= 11
    assert max(label["overflow"] for label in labels) < 2


@pytest.mark.parametrize("device", ["phone"])
def test_report_table_scrolled_by_keyboard_keeps_method_names_in_view(report_page):
    tab_to(report_page.get_by_role("link", name="Sets"))
    report_page.keyboard.press("Enter")
    tab_to(report_page.locator("#sets summary").first)
    report_page.keyboard.press("Enter")
    region = report_page.get_by_role("region", name="Evidence", exact=True)
    tab_to(region)
    method_cell = region.get_by_role("rowheader").first
    initial_x = method_cell.bounding_box()["x"]
    report_page.keyboard.press("ArrowRight")
    report_page.wait_for_function("region => region.scrollLeft > 20", arg=region.element_handle())
    box = method_cell.bounding_box()
    assert box["x"] == pytest.approx(initial_x, abs=1)
    assert box["width"] < report_page.viewport_size["width"] / 2

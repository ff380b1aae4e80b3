"""The web page's conversation, answers and citations, tested in a real Chromium."""

import re
import signal
import threading

import pytest
from playwright.sync_api import expect

from support.browser import has_horizontal_overflow, on_each_device, tab_to
from support.server_process import API_KEYS, post_document, run_server_process
from support.servers import ScriptedResponse, build_stream_response, run_scripted_server

FIRMWARE_QUESTION = "Which firmware fixes BGP flaps?"
TIMEOUT_MS = 120_000


@pytest.fixture(scope="module")
def answer_model():
    with run_scripted_server() as server:
        yield server


@pytest.fixture(scope="module")
def model_server(tmp_path_factory, example_index, answer_model):
    arguments = ("--index", example_index, "--base-url", answer_model.url)
    with run_server_process(tmp_path_factory.mktemp("model"), *arguments) as server:
        yield server


@pytest.fixture(scope="module")
def tenant_server(tmp_path_factory, keys_file):
    with run_server_process(tmp_path_factory.mktemp("keys"), "--keys-file", keys_file) as server:
        yield server


def submit_question(page, question):
    """Send `question` by keyboard, and return the locator of its turn."""
    page.get_by_role("textbox", name="Question").fill(question)
    page.keyboard.press("Enter")
    return page.get_by_role("article").last


def wait_for_answer(turn):
    expect(turn.locator(".evidence")).to_be_visible(timeout=TIMEOUT_MS)
    expect(turn.locator(".failure")).to_have_count(0)
    return turn


def ask_question(page, question):
    return wait_for_answer(submit_question(page, question))


def sign_in(page, key):
    page.get_by_label("API key").fill(key)
    with page.expect_event("load"):
        page.keyboard.press("Enter")


def stall_answer(answer_model, text):
    """Make `answer_model` send `text`, then end the stream early once the returned event is set."""
    resume_event = threading.Event()

    def generate_parts():
        yield from build_stream_response(text, finish=None).parts
        resume_event.wait(TIMEOUT_MS / 1000)

    answer_model.script = lambda _: ScriptedResponse(generate_parts())
    return resume_event


@on_each_device
def test_follow_up_uses_history_across_reload_until_new_conversation(page, example_server):
    page.goto(example_server.url)
    ask_question(page, "How do I upgrade the firmware?")
    page.reload()
    turn = ask_question(page, "and how long does it take?")
    expect(turn.locator(".answer")).to_contain_text("about ten minutes")
    expect(turn.locator(".answer")).not_to_contain_text("two years")
    expect(turn.locator(".answer")).to_be_in_viewport()
    expect(turn.locator(".search-text")).to_contain_text("upgrade")
    expect(page.get_by_role("article")).to_have_count(2)
    assert not has_horizontal_overflow(page)

    page.get_by_role("button", name="New conversation").click()
    page.reload()
    with page.expect_request("**/v1/ask") as request_info:
        ask_question(page, FIRMWARE_QUESTION)
    assert request_info.value.post_data_json["history"] == []
    expect(page.get_by_role("article")).to_have_count(1)


@on_each_device
def test_citation_of_table_row_opens_below_header_by_keyboard(page, example_server):
    requested_urls = []
    page.on("request", lambda request: requested_urls.append(request.url))
    page.goto(example_server.url)
    turn = ask_question(page, "What is the power draw of the K-200?")
    expect(turn.get_by_role("cell", name="80 W")).to_be_visible()
    source = turn.get_by_role("button", name=re.compile(r"release-notes\.md, line"))
    tab_to(source, "Shift+Tab")
    page.keyboard.press("Enter")
    reader = page.get_by_role("dialog")
    expect(reader.locator("mark", has_text="80 W")).to_be_in_viewport()
    expect(reader.locator("th").last).to_have_text("Power draw")
    expect(reader).to_contain_text("Release 7.3 removes Telnet.")
    assert not has_horizontal_overflow(page)
    page.keyboard.press("Escape")
    expect(reader).to_be_hidden()
    expect(source).to_be_focused()
    assert all(url.startswith(example_server.url) for url in requested_urls)


@on_each_device
def test_evidence_shows_server_figures_and_dropped_candidate(page, example_server):
    client = example_server.create_client()
    context = client.post("/v1/context", json={"question": FIRMWARE_QUESTION}).json()
    page.goto(example_server.url)
    turn = ask_question(page, FIRMWARE_QUESTION)
    turn.get_by_text("Evidence and candidates").click()
    token_counts = [f"{context[name]:,}" for name in ("tokens_before", "tokens", "tokens_saved")]
    expect(turn.locator("dd")).to_contain_text(token_counts)
    scores = [candidate["display_score"] for candidate in context["candidates"]]
    expect(turn.locator(".score")).to_have_text(scores)
    expected = next(item for item in context["candidates"] if item["fate"] != "kept")
    dropped = turn.locator(".dropped").first
    tab_to(dropped.locator("summary"))
    page.keyboard.press("Enter")
    expect(dropped.get_by_text(expected["reason"])).to_be_visible()
    expect(dropped.locator("pre")).to_have_text(expected["text"])
    turn.get_by_text("Prompt", exact=True).click()
    expect(turn.locator(".prompt pre").last).to_have_text(context["messages"][-1]["content"])
    assert not has_horizontal_overflow(page)


def test_suggested_question_is_answered(page, start_server):
    page.goto(start_server("--example").url)
    page.locator(".suggestion").first.click()
    turn = wait_for_answer(page.get_by_role("article"))
    expect(turn.locator(".source").first).to_be_visible()


@on_each_device
def test_model_answer_renders_markdown_and_citations(page, model_server, answer_model):
    text = (
        "Firmware **7.2** fixes the flaps [1]. See [RFC 2], `x[1]`, ![a](a.png) <b>b</b> [9]\n\n"
        f"| Release | Fix |\n|---|---|\n| 7.2 | {'x' * 200} |"
    )
    answer_model.script = lambda _: build_stream_response(*re.findall(r"\s*\S+", text))
    page.goto(model_server.url)
    turn = ask_question(page, FIRMWARE_QUESTION)
    answer = turn.locator(".answer")
    expect(answer.locator("strong, th, code")).to_have_text(["7.2", "x[1]", "Release", "Fix"])
    expect(answer.locator("img, b")).to_have_count(0)
    expect(answer.get_by_role("button")).to_have_text(["1"])
    expect(turn.locator(".warnings")).to_contain_text("[9], which was not in the prompt")
    expect(turn.locator(".source")).to_contain_text("release-notes.md, line")
    assert page.locator("#transcript").evaluate("node => node.scrollWidth <= node.clientWidth")
    answer.get_by_role("button").click()
    expect(page.get_by_role("dialog").locator("mark")).to_contain_text("7.2")


def test_citation_range_links_each_passage(page, model_server, answer_model):
    answer_model.script = lambda _: build_stream_response("BGP appears in several files [1-3].")
    page.goto(model_server.url)
    turn = ask_question(page, "Where is BGP mentioned?")
    expect(turn.locator(".citation")).to_have_text(["1", "2", "3"])
    expect(turn.locator(".source")).to_have_count(3)
    tab_to(turn.locator(".citation").last, "Shift+Tab")
    page.keyboard.press("Enter")
    expect(page.get_by_role("dialog").get_by_role("heading")).to_contain_text("[3]")


@on_each_device
def test_streaming_answer_is_cancelled_and_retried(page, device, model_server, answer_model):
    resume_event = stall_answer(answer_model, "Firmware **7.2**")
    page.goto(model_server.url)
    turn = submit_question(page, FIRMWARE_QUESTION)
    expect(turn.locator(".answer strong")).to_have_text("7.2", timeout=TIMEOUT_MS)
    with page.expect_event("requestfailed", lambda request: request.url.endswith("/v1/ask")):
        if device == "phone":
            page.get_by_role("button", name="Cancel").tap()
        else:
            page.keyboard.press("Escape")
    expect(turn).to_contain_text("Cancelled.")
    resume_event.set()
    answer_model.script = lambda _: build_stream_response("It is 7.2 [1].")
    turn.get_by_role("button", name="Retry").click()
    expect(wait_for_answer(turn).locator(".answer")).to_have_text("It is 7.2 1.")


def test_interrupted_model_is_reported_below_partial_answer(page, model_server, answer_model):
    stall_answer(answer_model, "Firmware").set()
    page.goto(model_server.url)
    turn = submit_question(page, FIRMWARE_QUESTION)
    expect(turn.get_by_role("alert")).to_contain_text("answer model", timeout=TIMEOUT_MS)
    expect(turn.locator(".answer")).to_have_text("Firmware")


def test_suspended_then_killed_server_is_reported(page, start_server, example_index, answer_model):
    resume_event = stall_answer(answer_model, "Firmware")
    server = start_server("--index", example_index, "--base-url", answer_model.url)
    page.goto(server.url)
    server.process.send_signal(signal.SIGSTOP)
    turn = submit_question(page, FIRMWARE_QUESTION)
    expect(turn.get_by_role("alert")).to_contain_text("not responding", timeout=TIMEOUT_MS)
    server.process.send_signal(signal.SIGCONT)
    turn.get_by_role("button", name="Retry").click()
    expect(turn.locator(".answer")).to_have_text("Firmware", timeout=TIMEOUT_MS)
    server.process.kill()
    resume_event.set()
    expect(turn.get_by_role("alert")).to_contain_text("connection to the server was lost")
    turn.get_by_role("button", name="Retry").click()
    expect(turn.get_by_role("alert")).to_contain_text("cannot be reached")


def test_document_markup_stays_text_and_turns_stay_with_their_key(page, tenant_server):
    fact = "The guest wifi is called <img src=x> [Heron](/docs) or **Crane [2]** today."
    post_document(tenant_server.create_client("a"), "<b>faq", f"🙂🙂 Welcome, 访客. {fact} Enjoy.")
    page.goto(tenant_server.url)
    expect(page.get_by_role("alert")).to_have_text("This server needs an API key.")
    sign_in(page, "wrong")
    expect(page.get_by_role("alert")).to_have_text("The API key is invalid.")
    sign_in(page, API_KEYS["a"])
    turn = ask_question(page, "What is the guest wifi called?")
    expect(turn.locator(".answer")).to_contain_text(fact)
    turn.get_by_role("button", name="<b>faq").click()
    expect(page.locator("mark")).to_contain_text(fact)
    expect(page.locator(":is(main, dialog) :is(img, a, b, .citation)")).to_have_count(0)

    page.reload()
    expect(turn).to_contain_text(fact)
    page.get_by_role("button", name="Sign out").click()
    sign_in(page, API_KEYS["b"])
    expect(page.get_by_role("heading", name="Ask your documents")).to_be_visible()
    assert "wifi" not in page.content() + page.evaluate("JSON.stringify(sessionStorage)")


@on_each_device
def test_computed_value_is_shown_first_and_opens_its_table(page, tenant_server):
    rows = [f"| T-{number} | {'Oslo' if number % 4 else 'Riga'} |" for number in range(40)]
    table = "\n".join(["| Truck | Depot |", "|---|---|", *rows])
    post_document(tenant_server.create_client("b"), "trucks.md", table)
    page.goto(tenant_server.url)
    sign_in(page, API_KEYS["b"])
    turn = ask_question(page, "How many trucks are in the Riga depot?")
    expect(turn.locator(".computed-value")).to_have_text("10")
    expect(turn.locator(".computed-value")).to_be_in_viewport()
    turn.locator(".source").first.click()
    expect(page.get_by_role("dialog").locator("th")).to_have_text(["Truck", "Depot"])


def test_low_confidence_notice_precedes_answer(page, example_server):
    page.goto(example_server.url)
    turn = ask_question(page, "What is the warranty period?")
    expect(turn.locator(".notices")).to_contain_text("Low confidence")
    expect(turn.get_by_text("Low confidence")).to_have_count(1)


def test_unrelated_question_is_marked_as_not_found(page, example_server):
    page.goto(example_server.url)
    turn = ask_question(page, "Who won the 1998 football World Cup?")
    expect(turn.locator(".notices")).to_have_text("No answer in the documents")
    expect(turn.get_by_role("button")).to_have_count(0)


def test_reader_pages_through_document_and_reports_its_removal(page, tenant_server):
    client, fact = tenant_server.create_client("admin"), "The boiler code is 4417."
    entries = [f"Entry {number} of the diary records calm weather." for number in range(150)]
    post_document(client, "diary", "\n\n".join([*entries, fact]))
    page.goto(tenant_server.url)
    sign_in(page, API_KEYS["admin"])
    source = ask_question(page, "What is the boiler code?").locator(".source").first
    source.click()
    reader = page.get_by_role("dialog")
    expect(reader.locator("mark", has_text=fact)).to_be_in_viewport()
    reader.get_by_role("button", name="Earlier text").click()
    expect(reader).to_contain_text(entries[0])
    client.delete("/v1/documents/diary")
    source.click()
    expect(reader.get_by_role("alert")).to_contain_text("diary")
    expect(reader).to_contain_text(fact)


def test_real_model_cites_and_reports_not_found(page, start_server, example_index, ollama_url):
    options = ("--base-url", ollama_url, "--answer-tokens", 24, "--temperature", 0)
    page.goto(start_server("--index", example_index, *options).url)
    page.get_by_label("Budget").fill("60")
    # A 360M model cites only if the question asks it to.
    turn = ask_question(page, f'{FIRMWARE_QUESTION} Start your answer with "According to [1]".')
    expect(turn.locator(".origin")).to_contain_text("smollm2")
    turn.locator(".citation").first.click()
    expect(page.get_by_role("dialog").locator("mark")).to_contain_text("BGP")
    page.get_by_role("button", name="New conversation").click()
    turn = ask_question(
        page, 'Which firmware fixes OSPF flaps? Start your answer with "Not found."'
    )
    expect(turn.locator(".origin")).to_contain_text("smollm2")
    expect(turn.locator(".notices")).to_have_text("No answer in the documents")


def test_cross_origin_page_cannot_add_documents(page, model_server, example_server):
    page.goto(f"{example_server.url}/health")
    post_script = "url => fetch(url, {method: 'POST', mode: 'no-cors', body: '{}'}).catch(() => 0)"
    with page.expect_response("**/v1/documents") as response_info:
        page.evaluate(post_script, f"{model_server.url}/v1/documents")
    assert response_info.value.status == 403

"""The documents panel and source picker of the web page, tested in a real Chromium."""

from urllib.parse import quote

import pytest
from playwright.sync_api import expect

from gatekeeper.cli.serve import EXAMPLE_QUESTIONS

from support.browser import has_horizontal_overflow, on_each_device, tab_to
from support.server_process import API_KEYS, post_document, run_server_process

MARKUP_NAME = "<img src=x onerror=alert(1)> 100% #1?.txt"
ANSWER_TIMEOUT_MS = 60_000
CREATE_DATA_TRANSFER_SCRIPT = """files => {
    const transfer = new DataTransfer();
    for (const [name, text] of Object.entries(files)) transfer.items.add(new File([text], name));
    return transfer;
}"""


@pytest.fixture(scope="module")
def shared_server(tmp_path_factory, keys_file):
    arguments = ("--keys-file", keys_file, "--body-megabytes", 1)
    with run_server_process(tmp_path_factory.mktemp("documents"), *arguments) as server:
        yield server


@pytest.fixture
def server(shared_server):
    """Yield the shared server, and remove the test's documents afterwards."""
    yield shared_server
    client = shared_server.create_client("admin")
    for document in client.get("/v1/documents").json()["documents"]:
        client.delete(f"/v1/documents/{quote(document['id'], safe='')}").raise_for_status()


def sign_in(page, server, key_name):
    page.goto(server.url)
    page.get_by_label("API key").fill(API_KEYS[key_name])
    with page.expect_response(lambda response: "overview" in response.url and response.ok):
        page.keyboard.press("Enter")


def open_panel(page, device):
    if device == "phone":
        page.get_by_role("button", name="Documents").click()


def get_document_names(page):
    return page.get_by_role("list", name="Documents").locator(".document-name")


def get_upload_row(page, name):
    return page.get_by_role("list", name="Uploads").get_by_role("listitem").filter(has_text=name)


def drop_files(page, files):
    data_transfer = page.evaluate_handle(CREATE_DATA_TRANSFER_SCRIPT, files)
    page.dispatch_event("main", "drop", {"dataTransfer": data_transfer})


@on_each_device
def test_empty_index_invites_upload_by_keyboard_and_reports_each_failure(page, server):
    sign_in(page, server, "a")
    expect(page.locator("#documents").get_by_text("No documents yet")).to_be_visible()
    files = {
        MARKUP_NAME: b"The guest wifi is called Heron.",
        "broken.pdf": b"%PDF-1.7 truncated",
        "empty.txt": b"",
        "large.txt": b"x" * 1_200_000,
    }
    with page.expect_file_chooser() as chooser:
        tab_to(page.get_by_role("button", name="Choose files"), "Shift+Tab")
        page.keyboard.press("Enter")
    chooser.value.set_files(
        [{"name": name, "mimeType": "text/plain", "buffer": data} for name, data in files.items()]
    )
    expect(page.get_by_text("1 of 4 files indexed, 3 failed")).to_be_visible(timeout=30_000)
    expect(get_upload_row(page, "broken.pdf")).to_contain_text("not a valid PDF")
    expect(get_upload_row(page, "empty.txt")).to_contain_text("is empty")
    expect(get_upload_row(page, "large.txt")).to_contain_text("limit is 1 MB")
    expect(get_document_names(page)).to_have_text([MARKUP_NAME])
    expect(page.locator("#documents img")).to_have_count(0)
    assert not has_horizontal_overflow(page)


def test_dropped_file_reports_replacement(page, server):
    post_document(server.create_client("a"), "wifi.txt", "The guest wifi is called Heron.")
    sign_in(page, server, "a")
    expect(get_document_names(page)).to_have_text(["wifi.txt"])
    drop_files(page, {"wifi.txt": "The guest wifi is called Osprey.", "lunch.txt": "At noon."})
    expect(get_upload_row(page, "wifi.txt")).to_contain_text("Replaced", timeout=30_000)
    expect(get_document_names(page)).to_have_text(["lunch.txt", "wifi.txt"])


def test_stalled_upload_shows_progress_and_can_be_cancelled(page, server):
    sign_in(page, server, "a")
    expect(page.get_by_role("button", name="Choose files")).to_be_visible()
    page.route("**/v1/documents/*", lambda route: None)
    drop_files(page, {"first.txt": "One.", "second.txt": "Two."})
    expect(page.get_by_role("progressbar", name="first.txt")).to_be_visible()
    expect(get_upload_row(page, "second.txt")).to_contain_text("Waiting")
    page.get_by_role("button", name="Cancel uploads").click()
    expect(get_upload_row(page, "Cancelled")).to_have_count(2)


@on_each_device
def test_removal_by_keyboard_needs_confirmation_and_keeps_focus(page, device, server):
    for document_id in (MARKUP_NAME, "notes/b.txt"):
        post_document(server.create_client("a"), document_id, "Lunch is at noon.")
    sign_in(page, server, "a")
    open_panel(page, device)
    tab_to(page.get_by_role("button", name=f"Remove {MARKUP_NAME}"))
    page.keyboard.press("Enter")
    expect(page.get_by_role("dialog").get_by_role("button", name="Cancel")).to_be_focused()
    page.keyboard.press("Enter")
    assert server.create_client("a").get("/v1/documents").json()["total"] == 2
    for key in ("Enter", "Tab", "Enter"):
        page.keyboard.press(key)
    expect(get_document_names(page)).to_have_text(["notes/b.txt"])
    expect(page.get_by_role("button", name="Remove notes/b.txt")).to_be_focused()


@on_each_device
def test_read_only_tenant_sees_own_documents_and_no_write_controls(page, device, server):
    post_document(server.create_client("a"), "ours.txt", "Lunch is at noon.")
    post_document(server.create_client("b"), "theirs.txt", "Lunch is at one.")
    sign_in(page, server, "reader")
    open_panel(page, device)
    expect(get_document_names(page)).to_have_text(["ours.txt"])
    expect(page.locator("#documents").get_by_role("button")).to_have_count(0)
    expect(page.locator("input[type=file]")).to_have_count(0)
    page.get_by_role("combobox", name="Source").click()
    expect(page.get_by_role("option")).to_have_text(["All documents", "ours.txt"])


@on_each_device
def test_source_picker_limits_question_to_id_with_glob_characters(page, server):
    for document_id, name in {"wifi[1]*.txt": "Heron", "wifi1.txt": "Osprey"}.items():
        post_document(server.create_client("a"), document_id, f"The guest wifi is called {name}.")
    sign_in(page, server, "a")
    picker = page.get_by_role("combobox", name="Source")
    tab_to(picker)
    page.keyboard.type("WIFI")
    expect(page.get_by_role("option")).to_have_text(["wifi1.txt", "wifi[1]*.txt"])
    page.keyboard.press("ArrowDown")
    page.keyboard.press("Enter")
    expect(picker).to_have_value("wifi[1]*.txt")
    page.get_by_role("textbox", name="Question").fill("What is the guest wifi called?")
    page.keyboard.press("Enter")
    expect(page.locator("#turns")).to_contain_text("Heron", timeout=ANSWER_TIMEOUT_MS)
    expect(page.locator("#turns")).not_to_contain_text("Osprey")
    server.create_client("a").delete("/v1/documents/wifi[1]*.txt").raise_for_status()
    expect(picker).to_have_value("", timeout=15_000)


def test_list_of_many_documents_is_paginated_and_filtered(page, tmp_path, start_server):
    (directory := tmp_path / "notes").mkdir()
    for number in range(45):
        (directory / f"note-{number:02}.txt").write_text("Lunch is at noon.")
    (directory / "broken.pdf").write_bytes(b"%PDF-1.7 truncated")
    page.goto(start_server(directory).url)
    expect(get_document_names(page)).to_have_count(20)
    expect(page.get_by_role("button", name="Remove")).to_have_count(0)
    page.get_by_role("button", name="Next").click()
    expect(page.get_by_text("21\N{EN DASH}40 of 45")).to_be_visible()
    page.get_by_label("Filter documents").fill("NOTE 07")
    expect(get_document_names(page)).to_have_text(["note-07.txt"])
    page.get_by_text("1 file with read errors").click()
    expect(page.get_by_text("not a valid PDF")).to_be_visible()


def test_example_suggests_its_questions(page, start_server):
    page.goto(start_server("--example").url)
    expect(page.locator("#suggestions").get_by_role("button")).to_have_text([*EXAMPLE_QUESTIONS])

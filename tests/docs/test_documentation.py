"""Checks that the Markdown pages link correctly and agree with the code."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

REPOSITORY_ROOT = Path(__file__).parents[2]
DOCS_PAGES = sorted((REPOSITORY_ROOT / "docs").rglob("*.md"))
README = REPOSITORY_ROOT / "README.md"
PAGES = [README, REPOSITORY_ROOT / "CHANGELOG.md", REPOSITORY_ROOT / "eval/README.md", *DOCS_PAGES]


def read_prose(page):
    """Return the text of `page` without its fenced code blocks."""
    return re.sub(r"(?ms)^```.*?^```", "", page.read_text(encoding="utf-8"))


def find_relative_links(page):
    """Return the absolute path and the anchor of each relative link in `page`."""
    targets = re.findall(r"\]\((?!\w+:)([^)\s#]*)#?([^)\s]*)\)", read_prose(page))
    return [((page.parent / path if path else page).resolve(), anchor) for path, anchor in targets]


def find_anchors(page):
    """Return the anchors that GitHub generates for the headings of `page`."""
    headings = re.findall(r"(?m)^#+ (.+)", read_prose(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(REPOSITORY_ROOT)))
def test_relative_links_resolve_to_files_and_headings(page):
    broken_links = [
        (path, anchor)
        for path, anchor in find_relative_links(page)
        if not path.exists() or (anchor and anchor not in find_anchors(path))
    ]
    assert broken_links == []


def test_readme_links_to_every_docs_page():
    linked_paths = {path for path, _ in find_relative_links(README)}
    assert {page.resolve() for page in DOCS_PAGES} - linked_paths == set()


def test_settings_reference_matches_generated_page(tmp_path):
    script = "scripts/generate_settings_reference.py"
    generated_page = tmp_path / "settings.md"
    subprocess.run([sys.executable, script, generated_page], cwd=REPOSITORY_ROOT, check=True)
    committed_page = REPOSITORY_ROOT / "docs/reference/settings.md"
    assert committed_page.read_text("utf-8") == generated_page.read_text("utf-8"), f"Run {script}"

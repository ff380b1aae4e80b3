"""The metadata of tracked files: how it is set, and what it survives."""

import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from gatekeeper import Document, Gatekeeper, Upload
from gatekeeper.errors import InputError

QUESTION = "What is the guest wifi called?"


def write_file(path, text=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text or f"This is the file {path}.")
    return path


def list_names(keeper, **where):
    return sorted(Path(document_id).name for document_id in keeper.documents(where=where))


@pytest.fixture
def root(tmp_path, keeper):
    """Return a directory whose subdirectories `a` and `b` are indexed for those tenants."""
    root = tmp_path / "docs"
    for tenant in "ab":
        for number in (1, 2):
            write_file(root / tenant / f"{tenant}{number}.md")
        keeper.add(root / tenant, metadata={"tenant": tenant}, embed="later")
    return root


def test_add_replaces_keeps_and_clears_metadata_without_writing_chunks(index_location, tmp_path):
    keeper = Gatekeeper(index_location)
    path = write_file(tmp_path / "docs/wifi.md", "---\nteam: lab\n---\nThe guest wifi is Heron.")
    keeper.add(path.parent, metadata={"team": "network", "year": 1})
    for metadata, expected, updated_count in [
        (None, {"team": "network", "year": 1}, 0),
        ({"year": 1, "team": "network"}, {"team": "network", "year": 1}, 0),
        ({"year": True, "team": "network"}, {"team": "network", "year": True}, 1),
        ({"tags": ("a", "b")}, {"team": "lab", "tags": ["a", "b"]}, 1),
        ({}, {"team": "lab"}, 1),
        (None, {"team": "lab"}, 0),
    ]:
        report = keeper.add(path.parent, metadata=metadata)
        assert keeper.metadata([str(path)]) == {str(path): expected}
        assert (report.updated, report.unchanged) == (updated_count, 1 - updated_count)
        assert (report.chunks, report.embedded) == (0, 0)
        has_passages = bool(keeper.context(QUESTION, where={"team": "lab"}).passages)
        assert has_passages == (expected["team"] == "lab")


def test_add_without_metadata_tags_new_edited_and_reread_files(keeper, root):
    write_file(root / "a/sub/new.md")
    write_file(root / "a/a1.md", "---\ntenant: b\n---\nEdited.")
    write_file(root / "ab.md", "---\ntenant: a\n---\nUntagged.")
    rereader = Gatekeeper(keeper.location, settings=replace(keeper.settings, chunk_tokens=50))
    assert rereader.add(root, embed="later").updated == 4
    assert list_names(keeper, tenant="a") == ["a1.md", "a2.md", "new.md"]
    assert list_names(keeper, tenant="b") == ["b1.md", "b2.md"]


def test_context_with_where_refreshes_edited_file_and_its_front_matter(keeper, root):
    write_file(root / "a/a1.md", "---\nyear: 2026\n---\nThe guest wifi is called Heron.")
    assert "Heron" in keeper.context(QUESTION, where={"tenant": "a", "year": {"gt": 1}}).text
    write_file(root / "a/a2.md", "The guest wifi of the annex is called Otter.")
    assert "Otter" in keeper.context("What is the annex's wifi called?", where={"tenant": "a"}).text


def test_context_names_unreadable_file_only_to_its_tenant(keeper, root):
    write_file(root / "a/broken.pdf")
    keeper.add(root, embed="later")
    assert "broken.pdf" in str(keeper.context(QUESTION, where={"tenant": "a"}).warnings)
    assert "broken.pdf" not in str(keeper.context(QUESTION, where={"tenant": "b"}))


def test_add_with_metadata_retags_earlier_version_of_unreadable_file(keeper, root):
    (root / "a/a1.md").write_bytes(bytes(range(256)) * 20)
    report = keeper.add(root / "a", metadata={"tenant": "c"}, embed="later")
    assert (len(report.failed), report.updated, report.unchanged) == (1, 1, 0)
    assert list_names(keeper, tenant="c") == ["a1.md", "a2.md"]


@pytest.mark.parametrize(
    ("target", "tenant"), [("a/moved.md", "a"), ("archive/moved.md", "a"), ("b/moved.md", "b")]
)
def test_add_after_moving_file_keeps_metadata_unless_destination_is_tagged(
    keeper, root, target, tenant
):
    write_file(root / "archive/other.md")
    (root / "a/a1.md").rename(root / target)
    assert keeper.add(root, embed="later").renamed == 1
    assert keeper.metadata([str(root / target)]) == {str(root / target): {"tenant": tenant}}
    assert "other.md" not in list_names(keeper, tenant=["a", "b"])


def test_add_after_renaming_tagged_file_keeps_metadata(keeper, tmp_path):
    path = write_file(tmp_path / "old.md")
    keeper.add(path, metadata={"tenant": "a"}, embed="later")
    keeper.add(path.rename(tmp_path / "new.md"), embed="later")
    assert "new.md" in list_names(keeper, tenant="a")


@pytest.mark.parametrize("indexed_path", [".", "renamed"])
def test_add_after_renaming_directory_tags_its_new_files(keeper, root, indexed_path):
    (root / "a").rename(root / "renamed")
    write_file(root / "renamed/new.md")
    keeper.add(root / indexed_path, embed="later")
    keeper.add(write_file(root / "a/unrelated.md"), embed="later")
    assert list_names(keeper, tenant="a") == ["a1.md", "a2.md", "new.md"]


def test_add_after_merging_directories_keeps_tenants_apart(keeper, root):
    for tenant in "ab":
        shutil.copytree(root / tenant, root / "merged", dirs_exist_ok=True)
        shutil.rmtree(root / tenant)
    write_file(root / "merged/new.md")
    keeper.add(root, embed="later")
    for tenant in "ab":
        assert list_names(keeper, tenant=tenant) == [f"{tenant}1.md", f"{tenant}2.md"]


@pytest.mark.parametrize("relocate", [shutil.move, shutil.copytree])
def test_add_after_relocating_project_keeps_metadata(tmp_path, relocate):
    path = write_file(tmp_path / "old/docs/first.md")
    Gatekeeper(tmp_path / "old/index").add(path.parent, metadata={"tenant": "a"}, embed="later")
    relocate(tmp_path / "old", tmp_path / "new")
    keeper = Gatekeeper(tmp_path / "new/index")
    keeper.add(write_file(tmp_path / "new/docs/second.md").parent, embed="later")
    assert list_names(keeper, tenant="a") == ["first.md", "second.md"]


def test_remove_directory_forgets_its_metadata(keeper, root):
    keeper.remove([root / "a", root / "b/b1.md"])
    keeper.add(root, embed="later")
    assert list_names(keeper, tenant=["a", "b"]) == ["b1.md", "b2.md"]


def test_add_with_metadata_applies_to_documents_and_uploads(keeper, tmp_path, monkeypatch):
    write_file(tmp_path / "files/p.md", "---\nday: 2026-03-01\nteam: lab\n---\nText.")
    monkeypatch.chdir(tmp_path)
    sources = [Upload("u.md", "files/p.md"), Document("d", "Text.", metadata={"team": "own"})]
    keeper.add(sources, metadata={"team": "call", "year": 1}, embed="later")
    assert keeper.metadata(["u.md", "d"]) == {
        "u.md": {"day": "2026-03-01", "team": "call", "year": 1},
        "d": {"team": "own", "year": 1},
    }


def test_id_and_source_arguments_accept_path_objects(keeper, root):
    path = root / "a/a1.md"
    assert keeper.metadata([path]) == keeper.metadata(path) == {str(path): {"tenant": "a"}}
    assert keeper.documents([path]) == {str(path): "a1.md"}
    assert {item.source for item in keeper.context(QUESTION, source=path).candidates} == {str(path)}
    assert keeper.remove_ids(path) == [str(path)]


def test_path_argument_of_other_type_raises_input_error(keeper):
    for call in (
        lambda: Upload("u.md", 42),
        lambda: Gatekeeper(42),
        lambda: keeper.remove([42]),
        lambda: keeper.context(QUESTION, paths=[42]),
    ):
        with pytest.raises(InputError, match="must be a string or a path, not 42"):
            call()

"""Tests for detecting damaged exports and downloads."""

import hashlib
import os
import shutil
import time

import huggingface_hub
import pytest

from gatekeeper.inference import integrity
from gatekeeper.inference.downloads import fetch_model_files
from gatekeeper.inference.integrity import CHECKSUMS_FILE, is_export_intact, write_checksums
from gatekeeper.inference.manifest import EXPORT_FILES


@pytest.fixture
def export_directory(tmp_path):
    directory = tmp_path / "export"
    directory.mkdir()
    for filename in EXPORT_FILES:
        (directory / filename).write_text(filename)
    write_checksums(directory)
    return directory


def truncate_file(path):
    os.truncate(path, 5)


def overwrite_first_byte(path):
    """Change the content, but neither the size nor the modification time."""
    status = path.stat()
    time.sleep(0.02)  # Longer than the resolution of file timestamps.
    path.write_bytes(b"\0" + path.read_bytes()[1:])
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


@pytest.mark.parametrize("filename", [*EXPORT_FILES, CHECKSUMS_FILE])
@pytest.mark.parametrize("damage_file", [os.remove, truncate_file, overwrite_first_byte])
def test_is_export_intact_with_damaged_file_returns_false(export_directory, filename, damage_file):
    assert is_export_intact(export_directory)
    damage_file(export_directory / filename)
    assert not is_export_intact(export_directory)


def test_is_export_intact_with_copy_reads_files_once(export_directory, tmp_path, monkeypatch):
    copy_directory = shutil.copytree(export_directory, tmp_path / "copy", copy_function=shutil.copy)
    assert is_export_intact(copy_directory)
    monkeypatch.delattr(integrity, "_compute_checksums")
    assert is_export_intact(copy_directory)


@pytest.mark.parametrize(
    "blob_name",
    [hashlib.sha256(b"weights").hexdigest(), hashlib.sha1(b"blob 7\0weights").hexdigest()],
)
@pytest.mark.parametrize("content", [b"weights", b"weighty", b"wei"])
def test_fetch_model_files_downloads_only_corrupt_files_again(
    tmp_path, monkeypatch, blob_name, content
):
    (tmp_path / blob_name).write_bytes(content)
    (tmp_path / "model.safetensors").symlink_to(blob_name)
    downloads = []
    monkeypatch.setattr(huggingface_hub, "snapshot_download", lambda *_, **__: tmp_path)
    monkeypatch.setattr(
        huggingface_hub, "hf_hub_download", lambda _, filename, **__: downloads.append(filename)
    )
    fetch_model_files("embedder", "example/model", ["model.safetensors"])
    assert downloads == ([] if content == b"weights" else ["model.safetensors"])

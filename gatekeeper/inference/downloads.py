"""Downloads model files from the Hugging Face Hub, and replaces corrupt downloads."""

import hashlib
from fnmatch import fnmatch
from pathlib import Path

from gatekeeper.errors import ModelError
from gatekeeper.inference.manifest import ModelKind

CONFIG_PATTERNS = [
    "config*.json",
    "modules.json",
    "sentence_bert_config.json",
    "tokenizer*.json",
    "[0-9]_*/config.json",
]

# sentence-transformers resolves a model ID without an organization in the same way.
_DEFAULT_ORGANIZATIONS = {"embedder": "sentence-transformers", "cross-encoder": "cross-encoder"}


def fetch_model_files(kind: ModelKind, name: str, patterns: list[str]) -> Path:
    """Return a directory with the model's files that match the glob `patterns`.

    Args:
        kind: Whether the model is an embedder or a cross-encoder.
        name: A Hugging Face model ID, or a local directory, which is returned as it is.
        patterns: Paths relative to the model's root. One that matches no file is ignored.

    Raises:
        ModelError: The model does not exist, or a file is needed and cannot be downloaded.
    """
    if Path(name).is_dir():
        return Path(name)
    repository_ids = [name] if "/" in name else [f"{_DEFAULT_ORGANIZATIONS[kind]}/{name}", name]
    for repository_id in repository_ids:
        try:
            return _download_snapshot(repository_id, patterns)
        except Exception as error:  # The client raises OSError, ValueError and transport errors.
            cause = " ".join(str(error).split())[:400]
    raise ModelError(
        f"{cause} Check the model name. The first use needs huggingface.co, "
        "or name a local directory."
    )


def _download_snapshot(repository_id: str, patterns: list[str]) -> Path:
    from huggingface_hub import hf_hub_download, snapshot_download

    directory = Path(snapshot_download(repository_id, allow_patterns=patterns))
    for path in list(directory.rglob("*")):
        filename = path.relative_to(directory).as_posix()
        if any(fnmatch(filename, pattern) for pattern in patterns) and _is_corrupt(path):
            hf_hub_download(repository_id, filename, revision=directory.name, force_download=True)
    return directory


def _is_corrupt(path: Path) -> bool:
    """Compare a cached file with its blob's name: a SHA-256 for LFS, or else a Git object ID."""
    if not path.is_symlink():  # On a file system without symbolic links, no checksum is cached.
        return False
    expected = path.readlink().name
    if len(expected) == 2 * hashlib.sha256().digest_size:
        digest = hashlib.sha256()
    else:
        digest = hashlib.sha1(b"blob %d\0" % path.stat().st_size, usedforsecurity=False)
    with path.open("rb") as file:
        return hashlib.file_digest(file, lambda: digest).hexdigest() != expected

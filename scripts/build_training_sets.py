"""Build the training question sets from eval/training and the documents that it refers to.

Usage: python scripts/build_training_sets.py DATA/qa OUTPUT [--packages DIR]
"""

import argparse
import gzip
import hashlib
import shutil
import subprocess
import sys
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from tempfile import TemporaryDirectory

import orjson
from pydantic import BaseModel, TypeAdapter

from gatekeeper import Settings
from gatekeeper.chunking.chunk import Chunk
from gatekeeper.chunking.chunker import chunk_document
from gatekeeper.errors import InputError
from gatekeeper.evaluation.loading import read_documents, read_jsonl_rows
from gatekeeper.evaluation.questions import normalize_text
from gatekeeper.readers.files import chunk_file

LABEL_DIRECTORY = Path(__file__).resolve().parents[1] / "eval" / "training"
_DIGEST_LENGTH = 10


class Package(BaseModel):
    """A Debian package, the version that was labelled, and the paths of its labelled files."""

    name: str
    version: str
    files: list[str]


class CorpusDefinition(BaseModel):
    """An entry of corpora.json: either Debian packages, or the name of a set in DATA/qa."""

    packages: list[Package] = []
    qa_set: str | None = None


class LabelledQuestion(BaseModel):
    """A row of eval/training/NAME.jsonl. `evidence` maps document IDs to sentence digests."""

    id: str
    kind: str
    question: str
    document: str | None = None
    evidence: dict[str, list[str]]


def compute_sentence_digest(sentence: str) -> str:
    """Return the first hex digits of the SHA-256 hash of the normalized `sentence`."""
    return hashlib.sha256(normalize_text(sentence).encode()).hexdigest()[:_DIGEST_LENGTH]


def download_package(package: Package, directory: Path) -> None:
    """Download the labelled version of `package` to `directory`, or else the current version.

    Raises:
        InputError: apt-get can download neither version.
    """
    for requirement in (f"{package.name}={package.version}", package.name):
        command = ["apt-get", "download", requirement]
        process = subprocess.run(command, cwd=directory, capture_output=True, text=True)
        if not process.returncode:
            return
    raise InputError(
        f"apt-get download {package.name} failed: {process.stderr.strip()} "
        "Run apt-get update, or pass --packages."
    )


def find_archive(package: Package, directory: Path) -> Path:
    """Return the .deb file of `package` in `directory`, preferring the labelled version.

    Raises:
        InputError: `directory` has no version of `package`.
    """
    for version in (package.version, "*"):
        if archives := sorted(directory.glob(f"{package.name}_{version}_*.deb")):
            if version != package.version:
                print(f"Using {archives[-1].name}, not version {package.version}.", file=sys.stderr)
            return archives[-1]
    raise InputError(f"{directory} contains no {package.name}_*.deb.")


def unpack_files(package: Package, archive: Path, set_directory: Path) -> list[Path]:
    """Write the labelled files of `package` from `archive` to `set_directory`, decompressed.

    Returns:
        The written paths. A file that `archive` lacks is reported and omitted.
    """
    paths = []
    with TemporaryDirectory() as root:
        subprocess.run(["dpkg-deb", "--extract", archive.resolve(), root], check=True)
        for name in package.files:
            if not (source := Path(root, name)).is_file():
                print(f"{archive.name} does not contain {name}.", file=sys.stderr)
                continue
            content = source.read_bytes()
            path = set_directory / source.name.removesuffix(".gz")
            path.write_bytes(gzip.decompress(content) if source.suffix == ".gz" else content)
            paths.append(path)
    return paths


def write_corpus(
    definition: CorpusDefinition, qa_directory: Path, package_directory: Path, set_directory: Path
) -> Iterator[Chunk]:
    """Write the documents of a corpus, and yield their chunks.

    Args:
        definition: The origin of the documents.
        qa_directory: The directory that contains the set `definition.qa_set`.
        package_directory: The directory that contains the .deb files of `definition.packages`.
        set_directory: The directory to write to.
    """
    settings = Settings()
    if definition.qa_set:
        corpus_file = set_directory / "corpus.jsonl"
        shutil.copyfile(qa_directory / definition.qa_set / corpus_file.name, corpus_file)
        for document in read_documents(corpus_file, excluded_directory=set_directory):
            yield from chunk_document(document, settings.chunk_tokens)
    for package in definition.packages:
        for path in unpack_files(package, find_archive(package, package_directory), set_directory):
            yield from chunk_file(path, settings, [], source=path.name)


def resolve_questions(
    questions: Iterable[LabelledQuestion], chunks: Iterable[Chunk]
) -> Iterator[Mapping[str, object]]:
    """Yield a questions.jsonl row for each of `questions` whose digests all occur in `chunks`."""
    sentences = {
        (chunk.source, compute_sentence_digest(text)): text
        for chunk in chunks
        for text in map(chunk.get_sentence_text, range(len(chunk.sentences)))
    }
    document_ids = {None, *(source for source, _ in sentences)}
    for question in questions:
        keys = [
            (source, digest) for source, digests in question.evidence.items() for digest in digests
        ]
        if question.document in document_ids and all(key in sentences for key in keys):
            yield question.model_dump(exclude_none=True) | {
                "answers": [],
                "evidence": [[sentences[key]] for key in keys],
                "sources": [source for source, _ in keys],
            }


def build_sets(options: argparse.Namespace, download_directory: Path) -> None:
    """Write every set in `options.labels`, using `download_directory` for downloaded packages."""
    definitions = TypeAdapter(dict[str, CorpusDefinition]).validate_json(
        (options.labels / "corpora.json").read_bytes()
    )
    for name, definition in definitions.items():
        if options.packages is None:
            for package in definition.packages:
                download_package(package, download_directory)
        set_directory = options.output / (f"{name}-training" if definition.qa_set else name)
        set_directory.mkdir(parents=True, exist_ok=True)
        questions = read_jsonl_rows(options.labels / f"{name}.jsonl", LabelledQuestion).values()
        package_directory = options.packages or download_directory
        chunks = write_corpus(definition, options.data, package_directory, set_directory)
        rows = list(resolve_questions(questions, chunks))
        (set_directory / "questions.jsonl").write_bytes(
            b"".join(orjson.dumps(row) + b"\n" for row in rows)
        )
        print(f"{set_directory.name}: {len(rows)} questions, {len(questions) - len(rows)} dropped")


def main() -> None:
    """Parse the command line and build the sets."""
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument(
        "data", type=Path, help="the directory with the contracts and aws-docs sets"
    )
    parser.add_argument("output", type=Path, help="the directory to write the sets to")
    parser.add_argument(
        "--packages",
        type=Path,
        metavar="DIR",
        help="read the .deb files from DIR; download nothing",
    )
    parser.add_argument(
        "--labels",
        type=Path,
        default=LABEL_DIRECTORY,
        metavar="DIR",
        help="corpora.json and the labelled questions (default: eval/training)",
    )
    options = parser.parse_args()
    try:
        with TemporaryDirectory() as download_directory:
            build_sets(options, Path(download_directory))
    except (InputError, OSError, subprocess.CalledProcessError) as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()

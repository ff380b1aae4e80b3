"""`IndexReport`, the outcome of one indexing run."""

from collections import Counter
from dataclasses import dataclass, field

from gatekeeper.readers.decoding import DetectedEncoding

_MAX_PATHS_PER_WARNING = 5


@dataclass
class IndexReport:
    """The outcome of one indexing run.

    Attributes:
        added: The number of new documents.
        updated: The number of documents that were indexed again, or got other metadata.
        renamed: The number of files that have a new path and the same content.
        unchanged: The number of documents that needed no work.
        removed: The number of files that no longer exist and were removed from the index.
        chunks: The number of chunks written.
        embedded: The number of those chunks whose text was new and had to be embedded, plus the
            number of missing vectors that the run completed.
        failed: The error message for each file that could not be read, entirely or in part.
        skipped: The number of files skipped in directories, for each reason.
        partial: The files in `failed` whose readable parts were indexed.
        guessed: The detected encoding of each newly read file whose encoding is uncertain.
        missing_vectors: The number of vectors in the whole index that are left for later runs.
    """

    added: int = 0
    updated: int = 0
    renamed: int = 0
    unchanged: int = 0
    removed: int = 0
    chunks: int = 0
    embedded: int = 0
    failed: dict[str, str] = field(default_factory=dict)
    skipped: Counter[str] = field(default_factory=Counter)
    partial: set[str] = field(default_factory=set)
    guessed: dict[str, DetectedEncoding] = field(default_factory=dict)
    missing_vectors: int = 0

    def add_read_errors(self, document_id: str, read_errors: str) -> None:
        """Report `document_id` as read only in part, unless `read_errors` is empty."""
        if read_errors:
            self.failed[document_id] = read_errors
            self.partial.add(document_id)

    @property
    def warnings(self) -> list[str]:
        """A warning that lists the least certain encodings in `guessed`, if there are any."""
        if not self.guessed:
            return []
        detections = sorted(self.guessed.items(), key=lambda item: item[1])
        path_list = ", ".join(
            f"{path} ({detected.encoding}, confidence {detected.confidence:.2f})"
            for path, detected in detections[:_MAX_PATHS_PER_WARNING]
        )
        if omitted := detections[_MAX_PATHS_PER_WARNING:]:
            path_list += f" and {len(omitted)} more"
        return [
            f"Not valid UTF-8, so the encoding is a guess: {path_list}. If a guess is wrong, "
            "index that file again with --encoding."
        ]

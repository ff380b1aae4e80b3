"""Load and index question sets, and locate their evidence in chunks, for the other scripts."""

from collections.abc import Iterable, Sequence
from itertools import accumulate
from pathlib import Path

from gatekeeper import Gatekeeper, Settings
from gatekeeper.chunking.chunk import Chunk
from gatekeeper.evaluation.corpus import Corpus
from gatekeeper.evaluation.loading import load_question_sets
from gatekeeper.evaluation.questions import Question, QuestionSet, normalize_text


def load_sets(directories: Iterable[str | Path], work_directory: Path) -> list[QuestionSet]:
    """Load question sets without indexing them.

    Args:
        directories: Each is one set, or a directory with one subdirectory per set.
        work_directory: The directory of the indexes, whose files are not documents.

    Returns:
        The sets, in the order of `directories` and then by name.
    """
    return [
        question_set
        for directory in directories
        for question_set in load_question_sets(
            directory, excluded_directory=work_directory.resolve()
        )
    ]


class IndexCache:
    """Builds or reuses the indexes that `gatekeeper eval --work WORK_DIRECTORY` uses.

    Args:
        work_directory: The directory that stores the indexes.
        settings: The settings of every `Gatekeeper`. Defaults to `Settings()`.
    """

    def __init__(self, work_directory: Path, settings: Settings | None = None) -> None:
        self._work_directory = work_directory
        self._settings = settings or Settings()
        self._corpora: dict[tuple[str, str | None], Corpus] = {}

    def get_gatekeeper(self, question_set: QuestionSet, question: Question) -> Gatekeeper:
        """Return the `Gatekeeper` over the corpus of `question`. Set names must be unique."""
        key = (question_set.name, question.corpus)
        if key not in self._corpora:
            subset = question_set.select_corpus(question.corpus)
            self._corpora[key] = Corpus(subset, self._settings, self._work_directory)
        return self._corpora[key].get_gatekeeper()


def build_index(question_set: QuestionSet, work_directory: Path) -> Gatekeeper:
    """Build or reuse the index of a `question_set` that has one corpus, in `work_directory`."""
    return Corpus(question_set, Settings(), work_directory).get_gatekeeper()


def find_evidence_sentences(chunk: Chunk, evidence_group: Sequence[str]) -> list[int]:
    """Return the indices of the sentences in `chunk` that overlap a string of `evidence_group`."""
    sentences = [
        normalize_text(chunk.get_sentence_text(index)) for index in range(len(chunk.sentences))
    ]
    chunk_text = "".join(sentences)
    spans = [
        (start, start + len(evidence))
        for evidence in map(normalize_text, evidence_group)
        if (start := chunk_text.find(evidence)) >= 0
    ]
    return [
        index
        for index, end in enumerate(accumulate(map(len, sentences)))
        if any(end > start and end - len(sentences[index]) < stop for start, stop in spans)
    ]

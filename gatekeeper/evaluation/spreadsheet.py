"""Parse questions from a CSV file, detecting its delimiter, header row and column names."""

import csv
import io
import re
from collections.abc import Iterator

from gatekeeper.errors import InputError
from gatekeeper.evaluation.questions import Question, normalize_text

# For each field, the pattern of its column names after `normalize_text`.
_COLUMN_PATTERNS = {
    "question": r"questions?(text)?|q|query|вопрос|问题",
    "answer": r"(expected|correct|reference|gold)?answers?\d*|a|expected|groundtruth|ответ|答案",
    "evidence": r"evidence\d*",
    "document": r"document",
    "kind": r"kind|category",
    "id": r"(question)?id",
}
_UNKNOWN_FIELD = ""


def parse_csv_questions(text: str, file_name: str) -> list[Question]:
    """Parse one question per row. Answer columns are alternatives; all evidence is required.

    Args:
        text: The file's content.
        file_name: The name to use in error messages.

    Raises:
        InputError: The header is missing or a row is malformed.
    """
    delimiter, header_line_number, fields = _find_header(text, file_name)
    questions = []
    for line_number, cells in _iter_rows(text, delimiter, file_name, strict=True):
        if line_number <= header_line_number or _match_fields(cells) == fields:
            continue
        location = f"{file_name}, line {line_number}"
        if any(cells[len(fields) :]):
            raise InputError(
                f"{location} has more cells than the header. "
                f"Quote each cell that contains {delimiter!r}."
            )
        row: dict[str, list[str]] = {field: [] for field in (*_COLUMN_PATTERNS, _UNKNOWN_FIELD)}
        for field, cell in zip(fields, cells, strict=False):
            row[field] += [cell] if cell else []
        if len(cells) <= fields.index("answer"):
            raise InputError(
                f"{location} ({cells[0]!r}) has no answer cell. Delete the line, or "
                f"end it with {delimiter!r} if the question is unanswerable."
            )
        if not row["question"]:
            raise InputError(f"{location} has no question. Add one or delete the line.")
        questions.append(
            Question(
                id=next(iter(row["id"]), f"line {line_number}"),
                question=row["question"][0],
                answers=tuple(row["answer"]),
                evidence=tuple((cell,) for cell in row["evidence"]),
                document=next(iter(row["document"]), None),
                kind=next(iter(row["kind"]), ""),
            )
        )
    return questions


def _find_header(text: str, file_name: str) -> tuple[str, int, list[str]]:
    """Return the delimiter, line number and fields of the header, which may follow title rows."""
    for delimiter in ",;\t|":
        for line_number, cells in _iter_rows(text, delimiter, file_name, strict=False):
            fields = _match_fields(cells)
            if fields.count("question") == 1 and "answer" in fields:
                return delimiter, line_number, fields
    raise InputError(
        f"{file_name} has no header with one question column and an answer column. "
        "Start it with the line: question,answer"
    )


def _match_fields(cells: list[str]) -> list[str]:
    """Return the field that each cell names, ignoring trailing empty cells."""
    last_index = max(index for index, cell in enumerate(cells) if cell)
    return [_match_field(cell) for cell in cells[: last_index + 1]]


def _match_field(cell: str) -> str:
    column_name = normalize_text(cell)
    for field, pattern in _COLUMN_PATTERNS.items():
        if re.fullmatch(pattern, column_name):
            return field
    return _UNKNOWN_FIELD


def _iter_rows(
    text: str, delimiter: str, file_name: str, *, strict: bool
) -> Iterator[tuple[int, list[str]]]:
    """Yield the first line number and the stripped cells of each non-empty row."""
    reader = csv.reader(
        io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=strict
    )
    line_number = 1
    try:
        for cells in reader:
            if any(cells := [cell.strip() for cell in cells]):
                yield line_number, cells
            line_number = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{file_name}, line {line_number}: {error}. Check its quotes.") from None

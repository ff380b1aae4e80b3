"""The inputs that a caller can index, `Document` and `Upload`, and their validation."""

import os
import reprlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path
from typing import TypeGuard

import orjson

from gatekeeper.errors import InputError

Scalar = str | int | float | bool
MetadataValue = Scalar | list[Scalar]
Metadata = Mapping[str, MetadataValue]
"""A scalar, or a list of scalars, for each metadata name."""
SCALAR_DESCRIPTION = "a Unicode string, a finite number of at most 64 bits, a boolean or a date"
FRONT_MATTER_PREFIX = "\x1ffront matter:"
"""Starts the stored name of a front matter value. No caller's metadata name may start with it."""
_MAX_NESTING_DEPTH = 100
_VALUE_FORMATTER = reprlib.Repr()
_VALUE_FORMATTER.maxstring = _VALUE_FORMATTER.maxother = 80


@dataclass(frozen=True)
class Document:
    """A text to index or score.

    Attributes:
        id: A unique, non-empty id. Results report it as the source.
        text: Plain text or Markdown.
        title: The name shown in prompts and citations.
        metadata: Scalars or lists of scalars that a `where` filter can match. Dates become ISO
            strings.

    Raises:
        InputError: If `id` is empty, a text field is not a valid Unicode string, or `metadata` has
            an invalid name or value.
    """

    id: str
    text: str
    title: str = ""
    metadata: Metadata = field(default_factory=dict)

    def __post_init__(self) -> None:
        _validate_document(self, ("id", "text", "title"))


@dataclass(frozen=True)
class Upload:
    """A file that is read once and indexed under a caller-chosen id, like a `Document`.

    Attributes:
        id: A unique, non-empty id. Results report it as the source.
        path: The file to read. Its suffix determines the format.
        title: The name shown in prompts and citations.
        metadata: Scalars or lists of scalars that a `where` filter can match. Dates become ISO
            strings.

    Raises:
        InputError: If `path` is not a path, or another field is invalid, as for `Document`.
    """

    id: str
    path: str | os.PathLike[str]
    title: str = ""
    metadata: Metadata = field(default_factory=dict)

    def __post_init__(self) -> None:
        _validate_document(self, ("id", "title"))
        path = convert_path(self.path, f"The path of document {self.id!r}")
        object.__setattr__(self, "path", Path(os.path.expanduser(path)))  # noqa: PTH111


def _validate_document(document: Document | Upload, text_fields: tuple[str, ...]) -> None:
    for field_name in text_fields:
        require_text(getattr(document, field_name), f"The {field_name} of document {document.id!r}")
    if not document.id:
        raise InputError("A document's id is empty. Give each document a unique id.")
    metadata = normalize_metadata(document.metadata, f"The metadata of document {document.id!r}")
    object.__setattr__(document, "metadata", metadata)


def normalize_metadata(metadata: object, description: str) -> dict[str, MetadataValue]:
    """Return a copy of `metadata` with ISO strings for dates, and lists for tuples and sets.

    Args:
        metadata: The value to validate.
        description: How the error message refers to `metadata`.

    Raises:
        InputError: If `metadata` is not a mapping of strings to scalars or lists of scalars.
    """
    if not isinstance(metadata, Mapping):
        raise InputError(
            f"{description} must be a mapping, such as {{'team': 'network'}}, "
            f"not {format_value(metadata)}."
        )
    normalized: dict[str, MetadataValue] = {}
    for name, value in metadata.items():
        if not (is_scalar(name) and isinstance(name, str)) or name.startswith(FRONT_MATTER_PREFIX):
            raise InputError(
                f"{description} has the invalid name {format_value(name)}. Use a printable string."
            )
        if isinstance(value, set | frozenset):
            value = sorted(value, key=repr)
        is_list = isinstance(value, list | tuple)
        elements: list[Scalar] = []
        for element in map(convert_date, value if is_list else [value]):
            if not is_scalar(element):
                raise InputError(
                    f"{description} has the invalid value {format_value(element)} for "
                    f"{format_value(name)}. Use {SCALAR_DESCRIPTION}, or a flat list of these."
                )
            elements.append(element)
        normalized[name] = elements if is_list else elements[0]
    return normalized


def convert_date(value: object) -> object:
    """Return the ISO 8601 string of a date or datetime, and any other `value` unchanged."""
    return value.isoformat() if isinstance(value, date) else value


def convert_path(path: object, description: str) -> str:
    """Return `path` as a string, or raise an `InputError` that starts with `description`."""
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"{description} must be a string or a path, not {format_value(path)}.")
    return os.fsdecode(path)


def format_value(value: object) -> str:
    """Return the `repr` of `value` for an error message, abbreviated if it is large."""
    return _VALUE_FORMATTER.repr(value)


def is_scalar(value: object) -> TypeGuard[Scalar]:
    """Return whether `value` is a string, number or boolean that can be stored as JSON.

    NaN, infinities and integers of more than 64 bits cannot.
    """
    try:
        return isinstance(value, Scalar) and orjson.dumps(value) != b"null"
    except TypeError:
        return False


def iter_nested_values(root: object, description: str) -> Iterator[object]:
    """Yield `root` and every key and value nested in it, without recursion.

    Args:
        root: A JSON-like value.
        description: How the error message refers to `root`.

    Yields:
        Each mapping, list, tuple, key and scalar.

    Raises:
        InputError: If the nesting exceeds the depth limit, as a circular reference does.
    """
    stack = [iter([root])]
    while stack:
        for value in stack[-1]:
            yield value
            if not isinstance(value, str) and isinstance(value, list | tuple | Mapping):
                if len(stack) > _MAX_NESTING_DEPTH:
                    raise build_depth_error(description)
                stack.append(
                    iter([*value, *value.values()] if isinstance(value, Mapping) else value)
                )
                break
        else:
            stack.pop()


def build_depth_error(description: str) -> InputError:
    """Build the error for a value, named by `description`, that is nested too deeply."""
    return InputError(
        f"{description} is nested deeper than the limit of {_MAX_NESTING_DEPTH} levels. Flatten it."
    )


def require_text(value: object, description: str) -> None:
    """Check that `value` is a string that SQLite and the tokenizers accept.

    Args:
        value: The value to check.
        description: How the error message refers to `value`.

    Raises:
        InputError: If `value` is not a string or contains a lone surrogate.
    """
    if not isinstance(value, str):
        raise InputError(f"{description} must be a string, not {type(value).__name__}.")
    try:
        value.encode()
    except UnicodeEncodeError as error:
        raise InputError(
            f"{description} is not valid Unicode at character {error.start}. "
            "Decode it with its original encoding."
        ) from None

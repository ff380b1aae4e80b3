"""Validate a `where` filter, and test metadata values against its conditions."""

import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import orjson

from gatekeeper.chunking.document import (
    SCALAR_DESCRIPTION,
    MetadataValue,
    convert_date,
    format_value,
    is_scalar,
)
from gatekeeper.errors import InputError

MetadataFilter = Mapping[str, Any]
"""For each metadata name: a value, a list of allowed values, or a mapping of operators."""
_COMPARISONS: dict[str, Callable[[Any, Any], bool]] = {
    "gt": operator.gt,
    "gte": operator.ge,
    "lt": operator.lt,
    "lte": operator.le,
}
_OPERATORS = ("eq", "ne", *_COMPARISONS)
_MAX_NAMES = 100
_MAX_VALUES = 100_000


@dataclass(frozen=True)
class Condition:
    """The requirements on one metadata name. A scalar counts as a list of one element.

    Attributes:
        name: The metadata name.
        allowed: The JSON texts of which one element must equal one, or None for any value.
        excluded: The JSON texts that no element may equal.
        bounds: The operators and operands that one element must satisfy together.
    """

    name: str
    allowed: tuple[str, ...] | None
    excluded: tuple[str, ...] = ()
    bounds: tuple[tuple[str, str | int | float], ...] = ()

    @property
    def matches_missing(self) -> bool:
        """Whether a document without this name matches, as it does for `ne` alone."""
        return self.allowed is None and not self.bounds

    def matches_value(self, value: MetadataValue | None) -> bool:
        """Return whether a document with `value`, or None if it lacks the name, matches."""
        if value is None:
            return self.matches_missing
        elements = value if isinstance(value, list) else [value]
        texts = {orjson.dumps(element).decode() for element in elements}
        return (
            self._excluded_set.isdisjoint(texts)
            and (self.allowed is None or not self._allowed_set.isdisjoint(texts))
            and (not self.bounds or any(map(self._is_within_bounds, elements)))
        )

    @cached_property
    def _allowed_set(self) -> frozenset[str]:
        return frozenset(self.allowed or ())

    @cached_property
    def _excluded_set(self) -> frozenset[str]:
        return frozenset(self.excluded)

    def _is_within_bounds(self, element: object) -> bool:
        return not isinstance(element, bool) and all(
            isinstance(element, str) == isinstance(bound, str)
            and _COMPARISONS[name](element, bound)
            for name, bound in self.bounds
        )


def parse_conditions(where: MetadataFilter | None) -> tuple[Condition, ...]:
    """Return the conditions of `where`, sorted by name.

    Raises:
        InputError: `where` has an invalid name, operator or value, or exceeds a size limit.
    """
    if where is None:
        return ()
    if not isinstance(where, Mapping):
        raise InputError(
            f"where must be a mapping, such as {{'tenant': 'a'}}, not {format_value(where)}."
        )
    _check_limit(len(where), "names", _MAX_NAMES)
    for name in where:
        if not (isinstance(name, str) and is_scalar(name)):
            raise InputError(f"where has the name {format_value(name)}. Use a Unicode string.")
    operands_by_name = {
        name: value if isinstance(value, Mapping) else {"eq": value}
        for name, value in where.items()
    }
    value_count = sum(
        len(_to_list(operand))
        for operands in operands_by_name.values()
        for operand in operands.values()
    )
    _check_limit(value_count, "values", _MAX_VALUES)
    return tuple(_parse_condition(name, operands_by_name[name]) for name in sorted(where))


def _parse_condition(name: str, operands: Mapping[str, object]) -> Condition:
    location = f"where[{format_value(name)}]"
    unknown_operators = [key for key in operands if key not in _OPERATORS]
    if unknown_operators or not operands:
        cause = f"the unknown operator {format_value(unknown_operators[0])}" if operands else "{}"
        raise InputError(f"{location} has {cause}. The operators are {', '.join(_OPERATORS)}.")
    bounds = []
    for key in filter(operands.__contains__, _COMPARISONS):
        bound = convert_date(operands[key])
        if isinstance(bound, bool) or not is_scalar(bound):
            raise InputError(
                f"{location} has {key} {format_value(bound)}. Compare with a string, a date or a "
                "finite number of at most 64 bits."
            )
        bounds.append((key, bound))
    if len({isinstance(bound, str) for _, bound in bounds}) > 1:
        raise InputError(
            f"{location} is {format_value(dict(bounds))}, which no value can match. Use only "
            "numbers or only strings as bounds."
        )
    # An unset variable, such as a tenant's id, must not select any document.
    allowed = [
        value
        for value in _to_list(operands.get("eq"))
        if value is not None and not (isinstance(value, str) and not value)
    ]
    return Condition(
        name,
        _encode_values(allowed, location) if "eq" in operands else None,
        _encode_values(_to_list(operands.get("ne", [])), location),
        tuple(bounds),
    )


def _encode_values(values: list[object], location: str) -> tuple[str, ...]:
    values = list(map(convert_date, values))
    for value in values:
        if not is_scalar(value):
            raise InputError(
                f"{location} has the value {format_value(value)}. Use {SCALAR_DESCRIPTION}."
            )
    return tuple(sorted({orjson.dumps(value).decode() for value in values}))


def _to_list(operand: object) -> list[object]:
    return list(operand) if isinstance(operand, list | tuple | set | frozenset) else [operand]


def _check_limit(count: int, unit: str, limit: int) -> None:
    if count > limit:
        raise InputError(f"where has {count:,} {unit}, and the limit is {limit:,}. Shorten it.")

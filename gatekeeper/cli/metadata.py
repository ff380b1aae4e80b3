"""Parse the values of `--metadata` and `--where`."""

import argparse
import json
import re
from contextlib import suppress
from typing import Any

_OPERATOR_BY_SYMBOL = {"=": "eq", "!=": "ne", ">": "gt", ">=": "gte", "<": "lt", "<=": "lte"}
_CONDITION = re.compile(r"([^=<>]+?)\s*(!=|>=|<=|==?|>|<)\s*(.*)", re.DOTALL)


class MetadataAction(argparse.Action):
    """Collects `KEY=VALUE` arguments in a mapping. A repeated key gives a list."""

    def __call__(
        self, parser: Any, namespace: argparse.Namespace, values: Any, option_string: Any = None
    ) -> None:
        name, separator, text = map(str.strip, values.partition("="))
        if not (name and separator):
            raise argparse.ArgumentError(self, f"{values!r} is not KEY=VALUE, such as team=network")
        metadata = dict(getattr(namespace, self.dest) or {})
        value = _parse_value(text)
        metadata[name] = _to_list(metadata[name]) + _to_list(value) if name in metadata else value
        setattr(namespace, self.dest, metadata)


class WhereAction(argparse.Action):
    """Collects conditions such as `year>=2025` in a `where` mapping."""

    def __call__(
        self, parser: Any, namespace: argparse.Namespace, values: Any, option_string: Any = None
    ) -> None:
        if not (match := _CONDITION.fullmatch(values.strip())) or match[3].startswith(tuple("<>")):
            raise argparse.ArgumentError(
                self,
                f"{values!r} is not a condition. Use KEY=VALUE, or one of != > >= < <= in "
                "quotes, such as 'year>=2025'",
            )
        name, symbol, text = match.groups()
        operator = _OPERATOR_BY_SYMBOL.get(symbol, "eq")
        where = getattr(namespace, self.dest) or {}
        operands = where.setdefault(name, {})
        if operator in ("eq", "ne"):
            operands[operator] = operands.get(operator, []) + _list_interpretations(text)
        elif not text:
            raise argparse.ArgumentError(self, f"{values!r} has no value after {symbol}")
        elif operator in operands:
            raise argparse.ArgumentError(self, f"{values!r} repeats {name}{symbol}. Give it once")
        else:
            operands[operator] = _parse_json(text)
        setattr(namespace, self.dest, where)


def _parse_json(text: str) -> Any:
    """Return the JSON string, number, boolean or list in `text`, or else `text` itself."""
    with suppress(ValueError, RecursionError):
        value = json.loads(text, parse_constant=str)
        if isinstance(value, str | int | float | list):
            return value
    return text


def _parse_value(text: str) -> Any:
    """Return the value of `text`. A number that would change, such as 1.10, stays a string."""
    value = _parse_json(text)
    if value is text and text.startswith("[") and text.endswith("]"):
        return [_parse_value(item.strip()) for item in text[1:-1].split(",")]
    return text if isinstance(value, int | float) and json.dumps(value) != text else value


def _list_interpretations(text: str) -> list[Any]:
    """Return the values that equal `text`. Without quotes, `42` is the number or the string."""
    value = _parse_json(text)
    is_ambiguous = isinstance(value, int | float) and value not in (float("inf"), -float("inf"))
    return [value, text] if is_ambiguous else _to_list(_parse_value(text))


def _to_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]

"""Build a `where` filter from the comparisons and logical operators of a framework's filter."""

from collections.abc import Mapping, Sequence
from typing import Any

from gatekeeper.errors import InputError

Where = dict[str, dict[str, Any]]
"""The operand of each operator, by metadata key. Those of `eq` and `ne` are lists."""

COMPARISON_OPERATORS = {"==": "eq", "!=": "ne", ">": "gt", ">=": "gte", "<": "lt", "<=": "lte"}
"""The `where` operator for each comparison symbol."""


def convert_comparison(key: str, symbol: str, value: object, operators: Mapping[str, str]) -> Where:
    """Convert one comparison.

    Args:
        key: The metadata key.
        symbol: The framework's operator.
        value: The operand.
        operators: The `where` operator for each operator that the framework's adapter supports.

    Raises:
        InputError: `symbol` is unsupported, or `value` is None.
    """
    if symbol not in operators:
        raise InputError(
            f"The filter on {key!r} has the unsupported operator {symbol!r}. "
            f"Use one of {', '.join(operators)}."
        )
    if value is None:
        raise InputError(
            f"The filter {key!r} {symbol} None tests for a missing key, which is unsupported. "
            "Index the documents with a value for that key."
        )
    operator = operators[symbol]
    if operator in ("eq", "ne"):
        value = list(value) if isinstance(value, list | tuple | set) else [value]
    return {key: {operator: value}}


def combine_filters(logical_operator: str, filters: Sequence[Where]) -> Where:
    """Combine `filters` with `logical_operator`: "AND", "OR" or "NOT".

    Raises:
        InputError: `where` cannot express the result. It is a conjunction, so OR must list values
            of one key, and NOT must negate such a list.
    """
    if logical_operator == "AND":
        return _intersect_filters(filters)
    if logical_operator not in ("OR", "NOT"):
        raise InputError(f"The logical operator is {logical_operator!r}. Use AND, OR or NOT.")
    keys = {key for where in filters for key in where}
    is_value_list = len(keys) == 1 and all(
        [list(operands) for operands in where.values()] == [["eq"]] for where in filters
    )
    # The frameworks disagree on the meaning of NOT with several operands.
    if not is_value_list or (logical_operator == "NOT" and len(filters) > 1):
        requirement = "equality tests" if logical_operator == "OR" else "one equality test"
        raise InputError(
            f"{logical_operator} of {list(filters)} is unsupported. {logical_operator} accepts "
            f"only {requirement} (== or in) on a single key."
        )
    [key] = keys
    values = [value for where in filters for value in where[key]["eq"]]
    return {key: {"eq" if logical_operator == "OR" else "ne": values}}


def _intersect_filters(filters: Sequence[Where]) -> Where:
    result: Where = {}
    for where in filters:
        for key, operands in where.items():
            merged = result.setdefault(key, {})
            for operator, value in operands.items():
                if operator in merged:
                    value = _merge_operands(key, operator, merged[operator], value)
                merged[operator] = value
    return result


def _merge_operands(key: str, operator: str, first: Any, second: Any) -> Any:
    """Return one operand of `operator` that implies both `first` and `second`."""
    if operator == "ne":
        return first + second
    if operator == "eq":
        common_values = [value for value in first if value in second]
        # Only a list can match both, and an empty result would hide that this is unsupported.
        if first and second and not common_values:
            raise InputError(
                f"The filter requires {key!r} to match both {first} and {second}, which is "
                "unsupported. Remove one condition."
            )
        return common_values
    try:
        return max(first, second) if operator in ("gt", "gte") else min(first, second)
    except TypeError:
        raise InputError(
            f"The filter on {key!r} has the bounds {first!r} and {second!r}. Use one type."
        ) from None

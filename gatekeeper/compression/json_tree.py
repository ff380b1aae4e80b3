"""Parse JSON into a tree that preserves literals, so that `19.90` stays `19.90`.

Keys and scalars are stored as their source text, including the quotes of strings.
"""

import json
import re
from collections.abc import Iterator
from typing import Any, TypeAlias

Node: TypeAlias = "str | list[Node] | dict[str, Node]"
JsonObject = dict[str, Node]

_TOKEN = re.compile(r'[\s,:]*+("[^"\\]*+(?:\\.[^"\\]*+)*+"|[\[\]{}]|[^\s,:\[\]{}"]++)')
_MAX_DEPTH = 40


def parse_json(text: str) -> "Node | None":
    """Return the tree of the JSON object or array in `text`.

    Returns None for any other text, for duplicate keys, and for nesting beyond `_MAX_DEPTH`.
    """
    if not text.lstrip().startswith(("{", "[")):
        return None
    try:
        json.loads(text, parse_int=str, parse_float=str)
        tokens = iter(_TOKEN.findall(text.rstrip()))
        return _parse_container(next(tokens), tokens, 0)
    except (ValueError, RecursionError):
        return None


def dump_json(node: Node) -> str:
    """Serialize `node` as JSON without whitespace."""
    if isinstance(node, str):
        return node
    # Most values are scalars, and a recursive call for each would double the time.
    if isinstance(node, list):
        items = [item if isinstance(item, str) else dump_json(item) for item in node]
        return f"[{','.join(items)}]"
    fields = [
        f"{key}:{value if isinstance(value, str) else dump_json(value)}"
        for key, value in node.items()
    ]
    return f"{{{','.join(fields)}}}"


def encode_string(text: str) -> str:
    """Return `text` as a JSON string literal."""
    return json.dumps(text, ensure_ascii=False)


def decode_literal(literal: str) -> str:
    """Return a key or scalar `literal` without its quotes and escapes."""
    if "\\" not in literal:
        return literal.strip('"')
    return str(json.loads(literal)).encode(errors="replace").decode()


def iter_leaves(node: Node, parent_key: str = "") -> Iterator[tuple[str, str]]:
    """Yield `(key, scalar)` for each scalar in `node`: its nearest key, or else `parent_key`."""
    if isinstance(node, str):
        yield parent_key, node
    elif isinstance(node, list):
        for item in node:
            yield from iter_leaves(item, parent_key)
    else:
        for key, value in node.items():
            yield from iter_leaves(value, key)


def _parse_container(opening_bracket: str, tokens: Iterator[str], depth: int) -> Node:
    items: list[Any] = []
    for token in tokens:
        if token in "]}":
            break
        if depth == _MAX_DEPTH:
            raise ValueError(f"JSON is nested deeper than {_MAX_DEPTH} levels")
        items.append(_parse_container(token, tokens, depth + 1) if token in "[{" else token)
    if opening_bracket == "[":
        return items
    fields = dict(zip(items[::2], items[1::2], strict=True))
    if 2 * len(fields) < len(items):
        raise ValueError("JSON object has a duplicate key")
    return fields

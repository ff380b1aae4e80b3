"""Convert YAML front matter, which is untrusted input, to metadata."""

from collections.abc import Collection
from functools import lru_cache
from typing import TYPE_CHECKING

from gatekeeper.chunking.document import Metadata, MetadataValue, Scalar, convert_date, is_scalar

if TYPE_CHECKING:
    import yaml

_MAX_CHARS = 64_000
_MAX_NAME_CHARS = 200
_MAX_NESTING_DEPTH = 20
_TAG_PREFIX = "tag:yaml.org,2002:"
_BOOLEANS = {"true": True, "false": False}


@lru_cache(maxsize=4)  # Chunking a document asks for the same result several times.
def parse_front_matter(text: str) -> Metadata | None:
    """Return the top-level scalars and lists of scalars in the YAML mapping `text`.

    Returns:
        None if `text` is not a valid mapping, or exceeds the limit on its size or nesting.
    """
    import yaml

    if len(text) > _MAX_CHARS:
        return None
    try:
        # The parser's time is quadratic in the depth, and composing nodes is recursive.
        depth = 0
        loader_type = yaml.CSafeLoader if yaml.__with_libyaml__ else yaml.SafeLoader
        for event in yaml.parse(text, loader_type):
            depth += isinstance(event, yaml.CollectionStartEvent)
            depth -= isinstance(event, yaml.CollectionEndEvent)
            if depth > _MAX_NESTING_DEPTH:
                return None
        # Composing constructs no object, and expands no alias or merge key.
        root = yaml.compose(text, loader_type)
    except (yaml.YAMLError, ValueError):
        return None
    return _convert_mapping(root) if isinstance(root, yaml.MappingNode) else None


def merge_metadata(
    metadata: Metadata, front_matter: Metadata, reserved_names: Collection[str]
) -> dict[str, MetadataValue]:
    """Return the caller's `metadata`, plus the other `front_matter` outside `reserved_names`."""
    allowed = {name: value for name, value in front_matter.items() if name not in reserved_names}
    return {**allowed, **metadata}


def parse_reserved_names(setting: str) -> frozenset[str]:
    """Return the names in `setting`, the comma-separated value of `reserved_metadata`."""
    return frozenset(filter(None, map(str.strip, setting.split(","))))


def _convert_mapping(root: "yaml.MappingNode") -> Metadata | None:
    import yaml

    metadata: dict[str, MetadataValue] = {}
    char_count = 0
    for key, node in root.value:
        is_list = isinstance(node, yaml.SequenceNode)
        items = node.value if is_list else [node]
        char_count += sum(len(item.value) or 1 for item in items)
        if char_count > _MAX_CHARS:  # Aliases can repeat a long value.
            return None
        if (
            all(isinstance(item, yaml.ScalarNode) for item in (key, *items))
            and len(key.value) <= _MAX_NAME_CHARS
            and key.value.isprintable()
        ):
            values = [value for item in items if (value := _convert_scalar(item)) is not None]
            if is_list or values:
                metadata[key.value] = values if is_list else values[0]
    return metadata


def _convert_scalar(node: "yaml.ScalarNode") -> Scalar | None:
    """Return the value of `node`, or None for null.

    YAML 1.1's other booleans and number bases, such as `NO`, `010` and `12:30`, stay strings.
    """
    from yaml.constructor import SafeConstructor

    text: str = node.value
    value: object = text
    try:
        match node.tag.removeprefix(_TAG_PREFIX):
            case "null":
                return None
            case "bool":
                value = _BOOLEANS.get(text.lower(), text)
            case "int" if str(int(text)) == text:
                value = int(text)
            case "float":
                value = float(text)
            case "timestamp" if SafeConstructor.timestamp_regexp.match(text):
                value = convert_date(SafeConstructor().construct_yaml_timestamp(node))
    except ValueError:
        value = text
    return next((item for item in (value, text) if is_scalar(item)), None)

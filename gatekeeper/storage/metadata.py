"""Read and filter the `metadata` table, and store the metadata that callers give to paths."""

from collections.abc import Iterator, Mapping, Sequence

import orjson

from gatekeeper.chunking.document import FRONT_MATTER_PREFIX, Metadata, MetadataValue
from gatekeeper.storage.conditions import Condition
from gatekeeper.storage.database import Clause, Database, encode_json
from gatekeeper.storage.pending import UPSERT_PROPERTY

# The metadata of paths is in the `facts` table, which every index format has.
_PATH_PREFIX = "metadata:"
_PATH_UPPER_BOUND = "metadata;"
# The JSON text of every list starts with "[", which "\" follows in byte order.
_LIST_BOUNDS = ("[", "\\")


class MetadataTable:
    """The metadata of an index. Writes need the write lock and a transaction.

    A row's value is JSON. Front matter is stored under `FRONT_MATTER_PREFIX` plus its name, apart
    from the caller's metadata, so that precedence and `reserved_names` apply when it is read.

    Attributes:
        reserved_names: The names whose front matter is ignored in every document.
    """

    def __init__(self, database: Database) -> None:
        self._database = database
        self.reserved_names: frozenset[str] = frozenset()

    def load_documents(self, ids: Sequence[str]) -> dict[str, tuple[Metadata, Metadata]]:
        """Return the caller's metadata and the front matter of each existing one of `ids`."""
        sql = (
            "SELECT id, name, value FROM documents LEFT JOIN metadata ON document = key "
            f"WHERE id {self._database.in_list}"
        )
        documents: dict[str, tuple[dict[str, MetadataValue], dict[str, MetadataValue]]] = {}
        for document_id, name, value in self._database.execute(sql, ids):
            metadata, front_matter = documents.setdefault(document_id, ({}, {}))
            if value:
                target = front_matter if name.startswith(FRONT_MATTER_PREFIX) else metadata
                target[name.removeprefix(FRONT_MATTER_PREFIX)] = orjson.loads(value)
        return {**documents}

    def build_clause(self, conditions: Sequence[Condition]) -> Clause:
        """Return an ` AND ...` clause that limits `documents.key` to those matching `conditions`.

        `Condition.matches_value` tests the distinct stored values, so the backends cannot differ.
        """
        sql = ""
        parameters: list[object] = []
        in_list = self._database.in_list
        selection = f"SELECT document FROM metadata AS tested WHERE name = ? AND value {in_list}"
        for condition in conditions:
            subquery = selection
            parameters += [condition.name, self._select_values(condition.name, condition)]
            if condition.name not in self.reserved_names:
                stored_name = FRONT_MATTER_PREFIX + condition.name
                if values := self._select_values(stored_name, condition):
                    subquery += (
                        f" UNION ALL {selection} AND NOT EXISTS "
                        "(SELECT 1 FROM metadata WHERE document = tested.document AND name = ?)"
                    )
                    parameters += [stored_name, values, condition.name]
            if condition.matches_missing:
                subquery = f"SELECT key FROM documents EXCEPT SELECT * FROM ({subquery}) AS denied"
            sql += f" AND key IN ({subquery})"
        return sql, tuple(parameters)

    def load_paths(self) -> dict[str, Metadata]:
        """Return the metadata that callers gave to each file or directory, by absolute path."""
        sql = "SELECT name, value FROM facts WHERE name >= ? AND name < ?"
        rows = self._database.execute(sql, _PATH_PREFIX, _PATH_UPPER_BOUND)
        return {name.removeprefix(_PATH_PREFIX): orjson.loads(value) for name, value in rows}

    def replace_paths(self, metadata_by_path: Mapping[str, Metadata]) -> None:
        """Make `load_paths` return `metadata_by_path`."""
        stored = self.load_paths()
        self._database.execute(
            f"DELETE FROM facts WHERE name {self._database.in_list}",
            [_PATH_PREFIX + path for path in stored if path not in metadata_by_path],
        )
        self._database.execute_many(
            UPSERT_PROPERTY,
            (
                (_PATH_PREFIX + path, encode_json(metadata))
                for path, metadata in metadata_by_path.items()
                if path not in stored or not is_same_metadata(stored[path], metadata)
            ),
        )

    def _select_values(self, stored_name: str, condition: Condition) -> list[str]:
        """Return the values that match `condition`, or that do not if a missing name matches."""
        sql = "SELECT DISTINCT value FROM metadata WHERE name = ?"
        listed_values = condition.excluded if condition.matches_missing else condition.allowed
        if listed_values is None:
            rows = self._database.execute(sql, stored_name)
        else:  # Only a list can match without being equal to one of them.
            rows = self._database.execute(
                f"{sql} AND value {self._database.in_list} UNION {sql} AND value > ? AND value < ?",
                *(stored_name, listed_values, stored_name, *_LIST_BOUNDS),
            )
        return [
            value
            for (value,) in rows
            if condition.matches_value(orjson.loads(value)) != condition.matches_missing
        ]


def iter_metadata_rows(metadata: Metadata, front_matter: Metadata) -> Iterator[tuple[str, str]]:
    """Yield the `name` and `value` columns for a document's `metadata` and `front_matter`."""
    for prefix, values in (("", metadata), (FRONT_MATTER_PREFIX, front_matter)):
        for name, value in values.items():
            yield prefix + name, encode_json(value)


def is_same_metadata(first: Mapping[str, object], second: Mapping[str, object]) -> bool:
    """Return whether `first` and `second` are stored alike. Unlike for `==`, 1 is not True."""
    option = orjson.OPT_SORT_KEYS
    return orjson.dumps(first, option=option) == orjson.dumps(second, option=option)

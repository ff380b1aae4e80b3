"""Persist completed results, so that an interrupted run can resume."""

from pathlib import Path
from typing import Any

import orjson


class Journal:
    """A key-value store backed by an append-only JSON Lines file at `path`."""

    def __init__(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        self._path = path
        self.entries: dict[str, Any] = {}
        for line in path.read_bytes().split(b"\n") if path.exists() else []:
            try:
                key, value = orjson.loads(line)
            except ValueError:
                continue  # The line is empty, or an interrupted write truncated it.
            self.entries[key] = value

    def append_entry(self, key: str, value: object) -> None:
        """Write `value` under `key`. `entries[key]` becomes its JSON form, as after a reload."""
        line = orjson.dumps((key, value))
        with self._path.open("ab") as file:
            file.write(b"\n" + line)
        self.entries[key] = orjson.loads(line)[1]

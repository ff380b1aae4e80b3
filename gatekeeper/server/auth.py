"""Authenticate API keys, and restrict each key to its tenant's documents."""

import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from hashlib import sha256
from itertools import combinations
from pathlib import Path
from typing import Annotated
from urllib.parse import urlencode

from pydantic import BaseModel, Field, ValidationError
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException

from gatekeeper.chunking.document import Metadata, MetadataValue
from gatekeeper.errors import InputError
from gatekeeper.settings import Settings
from gatekeeper.storage.conditions import Condition, MetadataFilter, parse_conditions

_KEY_HEADER = "x-gatekeeper-key"
_SDK_KEY_HEADERS = ("authorization", "x-api-key")
_NonEmptyString = Annotated[str, Field(min_length=1)]


@dataclass(frozen=True)
class Principal:
    """The identity and permissions of a request. The default is anonymous and unrestricted.

    Attributes:
        name: The key's name in the log.
        where: The tenant filter: metadata that a document must have for this principal to read,
            write or delete it. Empty for access to all documents.
        read_only: Whether writes and deletions are forbidden.
    """

    name: str = "-"
    where: Mapping[str, str] = field(default_factory=dict)
    read_only: bool = False

    @property
    def id_prefix(self) -> str:
        """The prefix of the ids that it writes, so that two tenants can each have a `faq`."""
        return f"{urlencode(sorted(self.where.items()))}/" if self.where else ""

    def restrict_filter(self, where: MetadataFilter | None = None) -> MetadataFilter | None:
        """Intersect a request's filter with the tenant filter.

        Args:
            where: The request's metadata filter, if it has one.

        Returns:
            The combined filter, or None if both are empty.

        Raises:
            InputError: The condition on a name of the tenant filter is invalid.
            HTTPException: 403, if `where` excludes a value of the tenant filter.
        """
        where = where or {}
        for condition in parse_conditions(
            {name: where[name] for name in self.where if name in where}
        ):
            if not condition.matches_value(self.where[condition.name]):
                raise self._build_forbidden_error(condition.name)
        return {**where, **self.where} or None

    def add_tenant_metadata(self, metadata: Metadata) -> dict[str, MetadataValue]:
        """Return a copy of a document's `metadata` with the tenant filter's values added.

        Raises:
            HTTPException: 403, if `metadata` contradicts the tenant filter.
        """
        for name, required_value in self.where.items():
            if metadata.get(name, required_value) != required_value:
                raise self._build_forbidden_error(name)
        return {**metadata, **self.where}

    def can_access(self, metadata: Metadata) -> bool:
        """Return whether a document with `metadata` matches the tenant filter."""
        return all(item.matches_value(metadata.get(item.name)) for item in self._conditions)

    @cached_property
    def _conditions(self) -> tuple[Condition, ...]:
        return parse_conditions(self.where)

    def require_ownership(self, metadata_by_id: Mapping[str, Metadata]) -> None:
        """Raise 403 if a list value shares one of these documents with another tenant."""
        for document_id, metadata in metadata_by_id.items():
            if self.can_access(metadata) and any(
                metadata[name] not in (value, [value]) for name, value in self.where.items()
            ):
                raise HTTPException(
                    403,
                    f"The document {document_id.removeprefix(self.id_prefix)!r} is shared with "
                    "other tenants, so this API key can only read it.",
                )

    def _build_forbidden_error(self, name: str) -> HTTPException:
        return HTTPException(403, f"This API key is restricted to {name} = {self.where[name]!r}.")


class _KeyEntry(BaseModel, extra="forbid", strict=True):
    """One table of the keys file."""

    key: str = Field(min_length=16, pattern=r"^[!-~]+$")
    where: dict[_NonEmptyString, _NonEmptyString] = Field({}, min_length=1)
    read_only: bool = False


class ApiKeyRegistry:
    """The server's API keys and their principals. It is falsy if no key is configured.

    Args:
        settings: Supplies `keys_file` and `server_key`.

    Raises:
        InputError: The keys file is unreadable, an entry is invalid, two keys are equal, or two
            tenant filters overlap partially.
    """

    def __init__(self, settings: Settings) -> None:
        entries = (
            _read_keys_file(Path(settings.keys_file).expanduser()) if settings.keys_file else {}
        )
        if settings.server_key:
            entries["server_key"] = _parse_entry({"key": settings.server_key.strip()}, "server_key")
        for (first_name, first), (second_name, second) in combinations(entries.items(), 2):
            if first.key == second.key:
                raise InputError(
                    f"{first_name} and {second_name} have the same key. Give each a unique key."
                )
            if _has_partial_overlap(first.where, second.where):
                raise InputError(
                    f"The where filters of the keys {first_name} and {second_name} use different "
                    "names, so each could write documents that the other reads. Filter both by "
                    "the same metadata name, such as tenant."
                )
        # Keys are looked up by digest, so the lookup time does not reveal a partial match.
        self._principals_by_digest = {
            _hash_key(entry.key): Principal(name, entry.where, entry.read_only)
            for name, entry in entries.items()
        }

    def __bool__(self) -> bool:
        return bool(self._principals_by_digest)

    def get_metadata_names(self) -> set[str]:
        """Return the metadata names in all tenant filters."""
        return {name for item in self._principals_by_digest.values() for name in item.where}

    def authenticate_request(self, headers: Headers) -> Principal:
        """Identify a request by its `X-Gatekeeper-Key`, `Authorization` or `X-Api-Key` header.

        Args:
            headers: The request's headers.

        Returns:
            The key's principal, or the anonymous principal if the server has no keys.

        Raises:
            HTTPException: 401, if the key is missing or unknown.
        """
        if not self:
            return Principal()
        for name in (_KEY_HEADER,) if headers.get(_KEY_HEADER) else _SDK_KEY_HEADERS:
            if principal := self.find_principal(headers.get(name, "")):
                return principal
        message = "The API key is missing or invalid. Send it as Authorization: Bearer KEY."
        raise HTTPException(401, message, {"WWW-Authenticate": "Bearer"})

    def find_principal(self, header_value: str) -> Principal | None:
        """Return the principal whose key is the last word of `header_value`, or None."""
        return self._principals_by_digest.get(_hash_key(header_value.strip().rpartition(" ")[2]))

    def find_tenants(self, metadata: Metadata) -> list[Principal]:
        """Return the principals that have a tenant filter which `metadata` matches."""
        return [
            principal
            for principal in self._principals_by_digest.values()
            if principal.where and principal.can_access(metadata)
        ]


def _read_keys_file(path: Path) -> dict[str, _KeyEntry]:
    try:
        tables = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read the keys file {path} as UTF-8 TOML: {error}.") from None
    if not tables:
        raise InputError(f"The keys file {path} has no key. Add a table like [acme] with a key.")
    return {
        name: _parse_entry(table, f"Entry {number} of {path}")
        for number, (name, table) in enumerate(tables.items(), start=1)
    }


def _parse_entry(table: object, location: str) -> _KeyEntry:
    """Validate `table`. The error names `location` and the field, but never the key's value."""
    try:
        return _KeyEntry.model_validate(table)
    except ValidationError as error:
        detail = error.errors()[0]
        name = ".".join(map(str, detail["loc"]))
        cause = f"{name}: {detail['msg']}" if name else "it must be a table like [acme] with a key"
        raise InputError(f"{location} is invalid: {cause}.") from None


def _has_partial_overlap(first: Mapping[str, str], second: Mapping[str, str]) -> bool:
    """Return whether a document can match both filters although neither contains the other."""
    is_nested = first.items() <= second.items() or second.items() <= first.items()
    shared_names = first.keys() & second.keys()
    return not is_nested and all(first[name] == second[name] for name in shared_names)


def _hash_key(key: str) -> bytes:
    return sha256(key.encode()).digest()

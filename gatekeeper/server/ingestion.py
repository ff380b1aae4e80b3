"""Index a principal's documents under tenant-prefixed ids, without changing other tenants'."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal

from starlette.exceptions import HTTPException

from gatekeeper.api import Gatekeeper
from gatekeeper.chunking.document import Metadata
from gatekeeper.errors import InputError
from gatekeeper.indexing.changes import InlineSource
from gatekeeper.server.auth import ApiKeyRegistry, Principal

_MAX_NAME_BYTES = 1000
_CONTROL_CHARACTER = re.compile(r"[\x00-\x1f\x7f]")


def ingest_documents(
    keeper: Gatekeeper,
    api_keys: ApiKeyRegistry,
    principal: Principal,
    sources: Sequence[InlineSource],
    embed: Literal["new", "later"] = "new",
) -> dict[str, Any]:
    """Add or replace documents on behalf of a principal.

    Args:
        keeper: The index to write to.
        api_keys: All keys, used to detect conflicts with other tenants.
        principal: The writer, whose id prefix and tenant metadata are applied.
        sources: The documents or uploaded files, with the ids that the client sent.
        embed: As in `Gatekeeper.add`.

    Returns:
        The response body: the `added`, `updated` and `unchanged` counts, and `warnings`.

    Raises:
        InputError: An id or a metadata name is invalid, or a document is unreadable.
        HTTPException: 403 if the index is read-only, metadata contradicts the tenant filter or a
            document is shared, or 409 if the write would take over or duplicate another tenant's
            document.
    """
    require_writable_index(keeper)
    _validate_names(sources)
    prefix = principal.id_prefix
    # A document that was added for the tenant by other means has no prefix, and keeps its id.
    unprefixed_ids = keeper.documents(
        [source.id for source in sources], where=principal.restrict_filter()
    )
    documents = [
        replace(
            source,
            id=source.id if source.id in unprefixed_ids else prefix + source.id,
            metadata=principal.add_tenant_metadata(source.metadata),
        )
        for source in sources
    ]
    principal.require_ownership(keeper.metadata([document.id for document in documents]))
    _check_tenant_conflicts(keeper, api_keys, principal, documents)
    report = keeper.add(documents, embed=embed)
    for failed_id in report.failed.keys() - report.partial:
        raise InputError(
            f"Cannot read {failed_id.removeprefix(prefix)}: {report.failed[failed_id]}"
        )
    if prefix and unprefixed_ids:
        # The tenant would see a prefixed and an unprefixed document under the same id.
        prefixed_ids = [prefix + document_id for document_id in unprefixed_ids]
        keeper.remove_ids(prefixed_ids, where=principal.where)
    # The count of new vectors is omitted: it would reveal that another tenant has the same text.
    return {
        "added": report.added,
        "updated": report.updated,
        "unchanged": report.unchanged,
        "warnings": [*report.failed.values(), *report.warnings],
    }


def require_writable_index(keeper: Gatekeeper) -> None:
    """Raise 403 if the index of `keeper` is read-only."""
    if not keeper.is_writable():
        raise HTTPException(403, "The index is read-only. Give the server write access to it.")


def _validate_names(sources: Sequence[InlineSource]) -> None:
    for source in sources:
        for name in (source.id, *source.metadata):
            if len(name.encode()) > _MAX_NAME_BYTES or _CONTROL_CHARACTER.search(name):
                raise InputError(
                    f"{name[:60]!r} is not a valid id or metadata name. Use at most "
                    f"{_MAX_NAME_BYTES:,} bytes and no control characters."
                )


def _check_tenant_conflicts(
    keeper: Gatekeeper,
    api_keys: ApiKeyRegistry,
    principal: Principal,
    documents: Sequence[InlineSource],
) -> None:
    """Raise 409 if a key with a wider filter would take over or duplicate a tenant's document."""

    def find_other_tenants(metadata: Metadata) -> list[Principal]:
        tenants = api_keys.find_tenants(metadata)
        return [tenant for tenant in tenants if not tenant.can_access(principal.where)]

    stored_metadata = keeper.metadata([document.id for document in documents])
    for document in documents:
        for tenant in find_other_tenants(stored_metadata.get(document.id, {})):
            if not tenant.can_access(document.metadata):
                raise HTTPException(
                    409,
                    f"The document {document.id!r} belongs to {dict(tenant.where)}. Send that "
                    "metadata with it, use another id, or delete it first.",
                )
    prefixed_ids = [
        tenant.id_prefix + document.id
        for document in documents
        for tenant in find_other_tenants(document.metadata)
    ]
    for existing_id in keeper.documents(prefixed_ids):
        raise HTTPException(
            409, f"The tenant already has this document. Write to the id {existing_id!r}."
        )

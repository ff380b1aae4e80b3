"""Routes that add, list and remove documents. An id is never interpreted as a path or a glob."""

import os
import re
import unicodedata
from bisect import bisect
from collections.abc import Collection
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Depends, Query, Request
from starlette.exceptions import HTTPException

from gatekeeper.chunking.document import Document, Upload
from gatekeeper.errors import InputError
from gatekeeper.server.auth import Principal
from gatekeeper.server.ingestion import ingest_documents, require_writable_index
from gatekeeper.server.json_body import StrictJsonRoute
from gatekeeper.server.schemas import (
    AddDocumentsRequest,
    ListOptions,
    UploadOptions,
    validate_request,
)
from gatekeeper.server.service import PrincipalDependency, Service, ServiceDependency

router = APIRouter(prefix="/v1/documents", tags=["Documents"], route_class=StrictJsonRoute)
_BINARY_CONTENT = {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}
_MAX_FILE_NAME_CHARS = 60


async def _require_write_access(principal: PrincipalDependency) -> Principal:
    if principal.read_only:
        raise HTTPException(403, "This API key is read-only.")
    return principal


WriterDependency = Annotated[Principal, Depends(_require_write_access)]


@router.get("")
async def list_documents(
    service: ServiceDependency,
    principal: PrincipalDependency,
    after: Annotated[str, Query(description="The last id of the previous page.")] = "",
    limit: Annotated[int, Query(ge=1, le=10_000)] = 1000,
    where: Annotated[str, Query(description="Conditions on metadata, as a JSON object.")] = "{}",
    search: Annotated[
        str, Query(max_length=200, description="Words that the name or title must contain.")
    ] = "",
) -> dict[str, Any]:
    """List up to `limit` matching documents whose ids sort after `after`.

    A `name` is the id without the directory that all of the key's files share. A document that
    `is_watched` is a file under a path of `gatekeeper serve PATH`, and cannot be deleted here.
    """
    document_filter = principal.restrict_filter(
        validate_request(ListOptions, {"where": where}).where
    )

    def build_listing() -> dict[str, Any]:
        titles = {
            stored_id.removeprefix(principal.id_prefix): title
            for stored_id, title in service.keeper.documents(where=document_filter).items()
        }
        names, terms = _shorten_paths(titles), set(_normalize_text(search).split())
        texts = {id: _normalize_text(f"{names[id]} {title}") for id, title in titles.items()}
        ids = sorted(id for id, text in texts.items() if all(term in text for term in terms))
        start = bisect(ids, after)
        page = [
            {
                "id": id,
                "title": titles[id],
                "name": names[id],
                "is_watched": _is_watched(service, principal, id),
            }
            for id in ids[start : start + limit]
        ]
        return {"documents": page, "total": len(ids), "has_more": start + limit < len(ids)}

    return await service.read_executor.run_in_thread(principal, build_listing)


@router.post("")
async def add_documents(
    body: AddDocumentsRequest, service: ServiceDependency, principal: WriterDependency
) -> dict[str, Any]:
    """Index `documents`, replacing any with the same id, and return the counts of changes."""

    def ingest_body() -> dict[str, Any]:
        documents = [Document(**dict(document)) for document in body.documents]
        return ingest_documents(service.keeper, service.api_keys, principal, documents)

    return await service.write_executor.run_in_thread(principal, ingest_body)


@router.put("/{id:path}", openapi_extra={"requestBody": {"content": _BINARY_CONTENT}})
async def upload_file(
    id: str,
    request: Request,
    service: ServiceDependency,
    principal: WriterDependency,
    metadata: Annotated[str, Query(description="A JSON object.")] = "{}",
    embed: Annotated[
        Literal["new", "later"], Query(description="`later` responds before embedding.")
    ] = "new",
) -> dict[str, Any]:
    """Index the request body as a file. The suffix of `id` gives its format: `manuals/edge.pdf`."""
    content, title = await request.body(), PurePosixPath(id).name
    options = validate_request(UploadOptions, {"metadata": metadata, **request.query_params})
    if not content or request.headers.get("content-type", "").startswith("multipart/"):
        raise InputError("The body must be the file itself, as `curl --upload-file` sends it.")

    def ingest_upload() -> dict[str, Any]:
        with TemporaryDirectory() as directory:
            file_name = re.sub(r"[^\w.-]", "_", title)[-_MAX_FILE_NAME_CHARS:].lstrip(".")
            path = Path(directory, file_name or "upload")
            path.write_bytes(content)
            upload = Upload(id, path, title, options.metadata)
            return ingest_documents(service.keeper, service.api_keys, principal, [upload], embed)

    return await service.write_executor.run_in_thread(principal, ingest_upload)


@router.delete("/{id:path}")
async def remove_document(
    id: str, service: ServiceDependency, principal: WriterDependency
) -> dict[str, Any]:
    """Remove the document with exactly this `id`, or respond with 404 if there is none."""

    def remove_owned_documents() -> list[str]:
        require_writable_index(service.keeper)
        if _is_watched(service, principal, id):
            raise HTTPException(
                409, f"{id!r} is in a served path, and would be indexed again. Delete the file."
            )
        ids = [id, principal.id_prefix + id]
        principal.require_ownership(service.keeper.metadata(ids))
        return service.keeper.remove_ids(ids, where=principal.restrict_filter())

    removed = await service.write_executor.run_in_thread(principal, remove_owned_documents)
    if not removed:
        raise HTTPException(404, f"There is no document with the id {id!r}.")
    return {"removed": [id]}


def _is_watched(service: Service, principal: Principal, document_id: str) -> bool:
    """Return whether `document_id` is a watched file that `principal` can read."""
    return bool(
        service.watcher
        and service.watcher.is_watching(document_id)
        and service.keeper.documents([document_id], where=principal.restrict_filter())
    )


def _shorten_paths(ids: Collection[str]) -> dict[str, str]:
    """Map each of `ids` to itself, without the directory that the absolute paths share."""
    common_prefix = os.path.commonprefix(list(filter(os.path.isabs, ids)))  # noqa: RUF071
    directory = common_prefix[: common_prefix.rfind(os.sep) + 1]
    return {id: id.removeprefix(directory) or id for id in ids}


def _normalize_text(text: str) -> str:
    """Return `text` in a form that ignores case, and the decomposed file names of macOS."""
    return unicodedata.normalize("NFKC", text).casefold()

"""The route that reads a section of a document, or the text around a citation."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

from fastapi import APIRouter
from pydantic import BaseModel, Field

from gatekeeper.errors import DocumentNotFoundError
from gatekeeper.retrieval.reading.result import DEFAULT_READ_BUDGET, DocumentSlice
from gatekeeper.runtime import make_async
from gatekeeper.server.document_html import render_slice
from gatekeeper.server.json_body import StrictJsonRoute
from gatekeeper.server.service import PrincipalDependency, ServiceDependency

router = APIRouter(tags=["Documents"], route_class=StrictJsonRoute)


class ReadDocumentRequest(BaseModel, extra="forbid", strict=True):
    """The body of `POST /v1/read`."""

    source: str = Field(description="A document id, as in a citation.")
    heading: str | None = Field(None, description="Read the section under this heading.")
    quote: str | None = Field(None, description="Read around this text.")
    location: str | None = Field(None, description="Read around a location, such as `page 3`.")
    start: int | None = Field(None, description="Read around the `start` of a citation.")
    end: int | None = Field(None, description="The `end` of that citation.")
    cursor: str | None = Field(None, description="A `next_cursor` or `previous_cursor`.")
    budget: int = Field(DEFAULT_READ_BUDGET, description="Maximum tokens of `lead` and `text`.")
    mask: bool = Field(False, description="Mask credentials, for text that a model will read.")
    html: bool = Field(False, description="Also return `lead` and `text` as HTML.")


@dataclass(frozen=True)
class ReadDocumentResponse(DocumentSlice):
    """The response of `POST /v1/read`."""

    html: str = ""
    """The escaped `lead` and `text`, with tables and the span marked; empty unless requested."""


@router.post("/v1/read")
async def read_document(
    body: ReadDocumentRequest, service: ServiceDependency, principal: PrincipalDependency
) -> ReadDocumentResponse:
    """Read a section of a document, or the text around a citation. 404 if there is no `source`."""
    prefix, arguments = principal.id_prefix, body.model_dump(exclude={"source", "html"})
    read = partial(service.keeper.read_document, **arguments, where=principal.restrict_filter())

    def read_tenant_document() -> DocumentSlice:
        if prefix:
            with suppress(DocumentNotFoundError):
                return read(source=prefix + body.source)
        # Documents that were added for a tenant by other means are stored without the prefix.
        return read(source=body.source)

    result = await service.read_executor.run_in_thread(principal, read_tenant_document)
    result = replace(result, source=result.source.removeprefix(prefix))
    html = await make_async(render_slice)(result) if body.html else ""
    return ReadDocumentResponse(**vars(result), html=html)

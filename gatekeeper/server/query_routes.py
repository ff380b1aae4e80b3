"""The ask, context, gate, compress and rerank routes."""

import secrets
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Any

from fastapi import APIRouter, Response
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse

from gatekeeper.api import Gatekeeper
from gatekeeper.chunking.document import Document
from gatekeeper.compression.compressor import compress
from gatekeeper.errors import InputError
from gatekeeper.generation.events import (
    AnswerEvent,
    CitationEvent,
    ContextEvent,
    StreamEvent,
    TextEvent,
)
from gatekeeper.in_memory import gate, rerank
from gatekeeper.llm.prices import REFERENCE_MODEL, get_price
from gatekeeper.results import Context
from gatekeeper.runtime import make_async
from gatekeeper.server.answer_html import render_answer, stream_rendered_events
from gatekeeper.server.auth import Principal
from gatekeeper.server.json_body import StrictJsonRoute
from gatekeeper.server.schemas import (
    AskRequest,
    AskResponse,
    CompressRequest,
    CompressResponse,
    ContextRequest,
    ContextResponse,
    GateRequest,
    RerankRequest,
    RerankResponse,
)
from gatekeeper.server.service import PrincipalDependency, Service, ServiceDependency
from gatekeeper.server.streaming import build_event_response, encode_event
from gatekeeper.settings import Settings, apply_answer_options

router = APIRouter(tags=["Gate"], route_class=StrictJsonRoute)


@router.post("/v1/ask", response_model=AskResponse)
async def answer_question(
    body: AskRequest, service: ServiceDependency, principal: PrincipalDependency
) -> Response:
    """Answer `question` with citations, in the format of `gatekeeper ask --json`."""
    context = await _retrieve_request_context(body, service, principal)
    generator, options = service.keeper.answer_generator, body.get_answer_options()
    savings = _compute_savings(context, service.settings)

    def encode_parts(item: tuple[StreamEvent, dict[str, str]]) -> Iterator[bytes]:
        event, html_fields = item
        match event:
            case ContextEvent():
                data = event.context.to_dict() | savings
            case TextEvent():
                data = {"text": event.text}
            case CitationEvent():
                data = asdict(event.citation)
            case AnswerEvent():
                data = event.answer.to_dict(explain=body.explain) | savings
        yield encode_event(data | html_fields, event.type)

    if body.stream:
        events = stream_rendered_events(generator, context, options, with_html=body.html)
        return build_event_response(events, encode_parts, error_event_name="error")
    answer = await generator.agenerate_answer(context, options=options)
    html_fields = {"html": await make_async(render_answer)(answer)} if body.html else {}
    return JSONResponse(answer.to_dict(explain=body.explain) | savings | html_fields)


@router.post("/v1/context", response_model=ContextResponse)
async def retrieve_context(
    body: ContextRequest, service: ServiceDependency, principal: PrincipalDependency
) -> Response:
    """Return the evidence for `question`, and messages for any chat API. Calls no answer model."""
    context = await _retrieve_request_context(body, service, principal)
    return JSONResponse(context.to_dict() | _compute_savings(context, service.settings))


@router.post("/v1/gate", response_model=ContextResponse)
async def gate_passages(
    body: GateRequest, service: ServiceDependency, principal: PrincipalDependency
) -> Response:
    """Return the evidence for `question` in `passages` from any retriever, as `/v1/context` does.

    It reads no index, and calls no answer model.
    """

    def build_response() -> Response:
        settings = apply_answer_options(service.settings, body.get_answer_options())
        documents = [
            Document(item.id or f"passage {number}", item.text, item.title, item.metadata)
            for number, item in enumerate(body.passages[: settings.rerank_documents + 1], start=1)
        ]
        _check_document_limits(documents, settings)
        context = gate(
            body.question,
            documents,
            budget=body.budget,
            history=body.history,
            embedder=service.keeper.embedder,
            reranker=service.keeper.reranker,
            settings=settings,
        )
        service.metrics.record_context(context)
        return JSONResponse(context.to_dict() | _compute_savings(context, settings))

    return await service.read_executor.run_in_thread(principal, build_response)


@router.post("/v1/compress", response_model=CompressResponse)
async def compress_messages(
    body: CompressRequest, service: ServiceDependency, principal: PrincipalDependency
) -> Response:
    """Compress `messages`, and report what was done to each segment."""

    def build_response() -> Response:
        return JSONResponse(compress(**dict(body), settings=service.settings).to_dict())

    return await service.read_executor.run_in_thread(principal, build_response)


@router.post("/v1/rerank", response_model=RerankResponse)
@router.post("/v2/rerank", response_model=RerankResponse)
async def rerank_documents(
    body: RerankRequest, service: ServiceDependency, principal: PrincipalDependency
) -> Response:
    """Rank `documents` by relevance to `query`, in the format of Cohere's rerank API.

    Each result whose score reaches the threshold also has its `facts`.
    """
    return await service.read_executor.run_in_thread(
        principal, _build_rerank_response, body, service.keeper
    )


async def _retrieve_request_context(
    body: ContextRequest, service: Service, principal: Principal
) -> Context:
    return await service.retrieve_context(
        principal,
        body.question,
        budget=body.budget,
        source=body.source,
        where=body.where,
        history=body.history,
        options=body.get_answer_options(),
    )


def _check_document_limits(documents: Sequence[Document], settings: Settings) -> None:
    """Raise 413 if `documents` exceed a limit. One document over the count limit is enough."""
    char_count = sum(len(document.title) + len(document.text) for document in documents)
    if len(documents) > settings.rerank_documents or char_count > settings.rerank_chars:
        raise HTTPException(
            413,
            f"A request may have at most {settings.rerank_documents:,} documents and "
            f"{settings.rerank_chars:,} characters. Send less, or raise --rerank-documents "
            "and --rerank-chars.",
        )


def _build_rerank_response(body: RerankRequest, keeper: Gatekeeper) -> Response:
    settings = keeper.settings
    documents = [
        _parse_document(index, raw_document, body.rank_fields)
        for index, raw_document in enumerate(body.documents[: settings.rerank_documents + 1])
    ]
    _check_document_limits(documents, settings)
    ranking = rerank(
        body.query, documents, embedder=keeper.embedder, reranker=keeper.reranker, settings=settings
    )
    results = []
    for entry in ranking[: body.top_n]:
        result = {"index": entry.index, "relevance_score": entry.score, "facts": entry.facts}
        if body.return_documents:
            original = body.documents[entry.index]
            result["document"] = {"text": original} if isinstance(original, str) else original
        results.append(result)
    return JSONResponse({"id": secrets.token_hex(16), "results": results})


def _parse_document(
    index: int, raw_document: str | dict[str, Any], rank_fields: list[str] | None
) -> Document:
    """Convert the element at `index` of a rerank request's `documents` to a `Document`."""
    document_id = f"documents.{index}"
    if isinstance(raw_document, str):
        return Document(document_id, raw_document)
    field_names = dict.fromkeys(rank_fields or ["text"])
    texts = [str(raw_document[name]) for name in field_names if raw_document.get(name) is not None]
    if not texts:
        raise InputError(f"{document_id} has no {' or '.join(field_names)} field.")
    title = "" if rank_fields else str(raw_document.get("title") or "")
    return Document(document_id, "\n\n".join(texts), title)


def _compute_savings(context: Context, settings: Settings) -> dict[str, Any]:
    """Return the response fields for the dollars saved over sending all candidates."""
    model = settings.model if settings.model and get_price(settings.model) else REFERENCE_MODEL
    price = get_price(model)
    return {
        "dollars_saved": price and price.compute_cost(context.tokens_saved, 0),
        "priced_as": model,
    }

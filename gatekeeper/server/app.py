"""Assemble the FastAPI application, and serve the web page, health check and metrics."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

from fastapi import APIRouter, Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.security import HTTPBearer
from fastapi_offline import FastAPIOffline
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.exceptions import HTTPException
from starlette.responses import FileResponse
from starlette.staticfiles import StaticFiles

from gatekeeper.api import Gatekeeper
from gatekeeper.server import (
    document_routes,
    overview_routes,
    proxy_routes,
    query_routes,
    reading_routes,
)
from gatekeeper.server.errors import build_error_response
from gatekeeper.server.middleware import RequestMiddleware
from gatekeeper.server.schemas import ErrorResponse
from gatekeeper.server.service import PrincipalDependency, Service, ServiceDependency
from gatekeeper.version import __version__

_PAGE_DIRECTORY = Path(__file__).parent / "page"
_CONTENT_SECURITY_POLICY = (
    "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)
_operations_router = APIRouter(tags=["Operations"])
# Otherwise a browser may combine cached modules with newer ones after an upgrade.
_CACHE_HEADERS = {"Cache-Control": "no-cache"}


class _RevalidatedStaticFiles(StaticFiles):
    def file_response(self, *args: Any, **kwargs: Any) -> Response:
        response = super().file_response(*args, **kwargs)
        response.headers.update(_CACHE_HEADERS)
        return response


def create_app(keeper: Gatekeeper) -> FastAPI:
    """Create the ASGI application.

    Args:
        keeper: The index to serve. Its settings also configure the server.

    Returns:
        The application, with its `Service` in `app.state.service`.

    Raises:
        InputError: The API keys or an upstream URL are invalid.
    """
    service = Service(keeper)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        async with service.openai_upstream.client, service.anthropic_upstream.client:
            yield

    app = FastAPIOffline(
        title="gatekeeper",
        description="Decides what a large language model gets to read.",
        version=__version__,
        lifespan=lifespan,
        responses={"default": {"model": ErrorResponse, "description": "An error"}},
        redoc_url=None,
        static_url="/assets/docs",
        exception_handlers=dict.fromkeys((HTTPException, RequestValidationError), _handle_error),
    )
    app.state.service = service
    app.add_middleware(RequestMiddleware, service=service)
    # RequestMiddleware authenticates. This dependency only makes /docs prompt for a key.
    dependencies = [Depends(HTTPBearer(auto_error=False))] if service.api_keys else []
    for router in (
        query_routes.router,
        document_routes.router,
        overview_routes.router,
        reading_routes.router,
        proxy_routes.router,
        _operations_router,
    ):
        app.include_router(router, dependencies=dependencies)
    app.mount("/assets", _RevalidatedStaticFiles(directory=_PAGE_DIRECTORY))
    return app


@_operations_router.get("/", include_in_schema=False)
async def get_page() -> Response:
    """Return the HTML of the web page."""
    headers = {"Content-Security-Policy": _CONTENT_SECURITY_POLICY} | _CACHE_HEADERS
    return FileResponse(_PAGE_DIRECTORY / "index.html", headers=headers)


@_operations_router.get("/health")
async def check_health(service: ServiceDependency) -> dict[str, str]:
    """Respond with 200 if the index is readable, and otherwise with 503. Needs no API key."""
    await service.check_index()
    return {"status": "ok"}


@_operations_router.get("/status")
async def get_status(service: ServiceDependency, principal: PrincipalDependency) -> dict[str, int]:
    """Return the number of vectors left to embed. A key with a `where` filter gets 403."""
    if principal.where:
        raise HTTPException(403, "The status covers all tenants. Use a key without a where filter.")
    count_missing_vectors = service.keeper.count_missing_vectors
    return {
        "missing_vectors": await service.read_executor.run_in_thread(
            principal, count_missing_vectors
        )
    }


@_operations_router.get("/metrics")
async def get_metrics(service: ServiceDependency, principal: PrincipalDependency) -> Response:
    """Return the metrics in Prometheus's text format. A key with a `where` filter gets 403."""
    if principal.where:
        raise HTTPException(403, "Metrics cover all tenants. Use a key without a where filter.")
    return Response(generate_latest(service.metrics.registry), media_type=CONTENT_TYPE_LATEST)


async def _handle_error(request: Request, error: Exception) -> Response:
    return build_error_response(error, request)

"""Convert exceptions to HTTP error responses that OpenAI's and Anthropic's clients parse."""

import logging
import traceback
from http import HTTPStatus
from typing import Any

from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse

from gatekeeper.errors import (
    DocumentNotFoundError,
    EmptyIndexError,
    InputError,
    ModelError,
    StoreError,
)

_ANTHROPIC_ERROR_TYPES = {
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    504: "timeout_error",
}
_logger = logging.getLogger(__name__)


def to_http_exception(error: BaseException) -> HTTPException:
    """Map an exception to the status and message that the client receives.

    Storage errors and unexpected errors are also logged, without any text from the request.

    Args:
        error: The exception raised while handling a request.

    Returns:
        The matching HTTP error, or a 500 if the type of `error` is unexpected.
    """
    match error:
        case HTTPException(status_code=404, detail="Not Found"):
            return HTTPException(
                404, "This path is not served or forwarded. /docs lists the routes."
            )
        case HTTPException():
            return error
        case ExceptionGroup():
            return to_http_exception(error.exceptions[0])
        case RequestValidationError():
            return HTTPException(400, _format_validation_error(error.errors()[0]))
        case DocumentNotFoundError():
            return HTTPException(404, str(error))
        case InputError():
            return HTTPException(400, str(error))
        case EmptyIndexError():
            return HTTPException(409, "The index is empty. Add documents with POST /v1/documents.")
        case StoreError():
            _logger.error("%s", error)
            return HTTPException(503, "The index is unavailable. The server log has the cause.")
        case ModelError():
            return HTTPException(502, str(error))
    log_traceback(error, "A request failed")
    return HTTPException(500, "Internal server error. The server log has the traceback.")


def log_traceback(error: BaseException, summary: str) -> None:
    """Log `summary` with the type and traceback of `error`.

    The exception's message is omitted, since it may quote a document.
    """
    frames = "".join(traceback.format_tb(error.__traceback__)).rstrip()
    _logger.error("%s with %s:\n%s", summary, type(error).__name__, frames)


def build_error_body(http_error: HTTPException) -> dict[str, Any]:
    """Return `http_error` as `{"error": {"message": ..., "type": ...}}`."""
    message = http_error.detail.encode(errors="replace").decode()
    return {"error": {"message": message, "type": HTTPStatus(http_error.status_code).name.lower()}}


def build_error_response(error: BaseException, request: Request) -> JSONResponse:
    """Return the JSON response for `error`, in the format of the API that `request` uses."""
    http_error = to_http_exception(error)
    body, status = build_error_body(http_error), http_error.status_code
    if is_anthropic_request(request):
        default_type = "invalid_request_error" if status < 500 else "api_error"
        body["type"] = "error"
        body["error"]["type"] = _ANTHROPIC_ERROR_TYPES.get(status, default_type)
    return JSONResponse(body, status, http_error.headers)


def is_anthropic_request(request: Request) -> bool:
    """Return whether `request` has a path or the version header of Anthropic's API."""
    path: str = request.scope["path"]
    return path.startswith("/v1/messages") or "anthropic-version" in request.headers


def _format_validation_error(detail: dict[str, Any]) -> str:
    if isinstance(detail.get("input"), bytes):
        return "Send JSON, with the header Content-Type: application/json."
    return f"{'.'.join(map(str, detail['loc'][1:] or detail['loc']))}: {detail['msg']}."

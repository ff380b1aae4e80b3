"""Exception types. Each error message states the cause and the fix."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager


class GatekeeperError(Exception):
    """Base class of every error that the package raises deliberately."""


class InputError(GatekeeperError, ValueError):
    """A question, file, argument or setting is invalid."""


class DocumentNotFoundError(InputError):
    """No document within the filter has the requested id."""


class MissingExtraError(InputError, ImportError):
    """The optional dependencies of a feature are not installed."""


class StoreError(GatekeeperError):
    """The index is missing, empty, corrupt or built with other models."""


class EmptyIndexError(StoreError):
    """The index does not exist or contains no documents."""


class ModelError(GatekeeperError):
    """A local model cannot be loaded, or a model server is unavailable or misconfigured."""


def format_install_command(extra: str) -> str:
    """Return the pip command that adds `extra` to an installation.

    pip reads the extra from the installed metadata, so the command works in any directory, whether
    the package came from a checkout, a wheel or a Git URL.
    """
    return f'pip install "semantic-gatekeeper[{extra}]"'


@contextmanager
def require_extra(extra: str, purpose: str) -> Iterator[None]:
    """Convert a failed import inside the `with` block to an error that gives the pip command.

    Args:
        extra: The name of the extra that provides the imported modules, such as "server".
        purpose: The feature that needs them. It is the subject of the error message.

    Raises:
        MissingExtraError: If the block raises `ModuleNotFoundError`.
    """
    try:
        yield
    except ModuleNotFoundError as error:
        interpreter = f'"{sys.executable}"' if " " in sys.executable else sys.executable
        raise MissingExtraError(
            f"{purpose} needs {error.name}. Run: {interpreter} -m {format_install_command(extra)}"
        ) from None

"""Generate a seeded needle-in-a-haystack corpus of network documentation, with questions."""

from gatekeeper.evaluation.needle.haystack import generate

__all__ = ["generate"]

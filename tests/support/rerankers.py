"""Reranker objects for tests."""

from functools import cache

from gatekeeper import Settings
from gatekeeper.inference.encoders import CrossEncoder
from gatekeeper.scoring.cross_encoders import compute_text_logits

QUESTION = "When does the warehouse close on Fridays?"
FACT = "On Fridays the warehouse shuts at 15:30."
PASSAGES = [
    "The canteen serves soup at noon. Visitors pay by card.",
    f"Deliveries use the north gate. {FACT} Forklifts are charged overnight.",
    "Invoices are due within thirty days. Late fees apply after that.",
]


@cache
def compute_logit(query: str, text: str) -> float:
    """Return the English cross-encoder's logit for `query` and `text`."""
    return compute_text_logits(CrossEncoder(Settings.cross_encoder, Settings()), query, [text])[0]


class RecordingReranker:
    """Applies `transform` to a real model's logits, and records its arguments in `calls`."""

    def __init__(self, transform=float, name=None):
        self.name = name
        self.calls = []
        self._transform = transform

    def score_texts(self, query, texts):
        """Return one score for each of `texts`."""
        self.calls.append((query, texts))
        return [self._transform(compute_logit(query, text)) for text in texts]

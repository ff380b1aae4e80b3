"""Embedder objects for tests of `Gatekeeper(embedder=...)`."""

import re
from dataclasses import dataclass, field
from zlib import crc32

from gatekeeper import Settings
from gatekeeper.inference.encoders import Embedder


@dataclass
class HashingEmbedder:
    """Counts hashed words, returns lists that are not normalized, and records its input."""

    dimensions: int = 256
    name: str = "word-counts"
    texts: list[str] = field(default_factory=list)
    queries: list[str] = field(default_factory=list)

    def embed_texts(self, texts, is_query=False):
        (self.queries if is_query else self.texts).extend(texts)
        vectors = [[0] * self.dimensions for _ in texts]
        for vector, text in zip(vectors, texts, strict=True):
            for word in re.findall(r"\w+", text.lower()):
                vector[crc32(word.encode()) % self.dimensions] += 1000
        return vectors


class LocalModelEmbedder:
    """Runs the local model `model_name` as a user's object, with e5's prefixes."""

    def __init__(self, model_name):
        self.name = model_name
        self._embedder = Embedder(model_name, Settings())

    def embed_texts(self, texts, is_query=False):
        prefix = "query: " if is_query else "passage: "
        return self._embedder.embed_texts([prefix + text for text in texts])

"""Converts text to a local model's token IDs. Models with equal vocabularies share a tokenizer."""

import threading
from collections.abc import Sequence
from functools import cache
from operator import itemgetter
from pathlib import Path
from typing import Any

import orjson
from tokenizers import PreTokenizedString, Tokenizer

from gatekeeper.runtime import short_process

_MODEL_KEY = b'"model":'
_PIPELINE_KEYS = ("added_tokens", "normalizer", "pre_tokenizer")
# Tokenizing this many characters with partial vocabularies takes 0.3 to 1 times as long as
# building the complete trie.
_MAX_PARTIAL_CHARS = 100_000


class TextTokenizer:
    """A tokenizer without truncation, padding or special tokens.

    Args:
        pipeline_json: A JSON object with the `_PIPELINE_KEYS` of a tokenizer.json.
        model_json: The rest of that file, from its `model` member.
    """

    def __init__(self, pipeline_json: bytes, model_json: bytes) -> None:
        self._json = pipeline_json[:-1] + b"," + model_json
        self._lock = threading.Lock()
        self._char_count = 0
        self._backend: Tokenizer | _PartialUnigram
        if short_process.is_set() and _PartialUnigram.is_applicable(pipeline_json, model_json):
            self._backend = _PartialUnigram(orjson.loads(self._json))
        else:
            self._backend = self._build_tokenizer()

    def tokenize_texts(self, texts: Sequence[str]) -> list[list[int]]:
        """Return the token IDs of each of `texts`."""
        with self._lock:
            if isinstance(self._backend, _PartialUnigram):
                self._char_count += sum(map(len, texts))
                if self._char_count <= _MAX_PARTIAL_CHARS:
                    return self._backend.tokenize_texts(texts)
                self._backend = self._build_tokenizer()
        encodings = self._backend.encode_batch_fast(texts, add_special_tokens=False)
        return [encoding.ids for encoding in encodings]

    def _build_tokenizer(self) -> Tokenizer:
        tokenizer: Tokenizer = Tokenizer.from_buffer(self._json)
        tokenizer.no_truncation()
        tokenizer.no_padding()
        tokenizer.encode_special_tokens = True  # Treat "[SEP]" in a document as plain text.
        return tokenizer


class _PartialUnigram:
    """Runs the Unigram model of the tokenizer.json `config` with only the pieces that a text has.

    The IDs equal those of the complete model, whose trie of 250,000 pieces takes 1 s to build.
    """

    def __init__(self, config: dict[str, Any]) -> None:
        model = config["model"]
        self._vocabulary: list[tuple[str, float]] = model["vocab"]
        pieces = list(map(itemgetter(0), self._vocabulary))
        self._ids_by_piece = dict(zip(pieces, range(len(pieces)), strict=True))
        self._max_piece_chars = max(map(len, pieces))
        # The score of an unknown character depends on the vocabulary's lowest score.
        rarest_piece = min(self._vocabulary, key=itemgetter(1))[0]
        self._required_ids = [model["unk_id"], self._ids_by_piece[rarest_piece]]
        self._pipeline = self._build_subset(self._required_ids, config | {"added_tokens": []})
        self._ids_by_word: dict[str, list[int]] = {}

    @staticmethod
    def is_applicable(pipeline_json: bytes, model_json: bytes) -> bool:
        """Return whether the arguments of a `TextTokenizer` describe a supported Unigram model."""
        pipeline = orjson.loads(pipeline_json)
        header = b"".join(model_json[:200].split())
        return bool(
            header.startswith(b'"model":{"type":"Unigram"')
            and b'"unk_id":null' not in header
            and b'"<0x00>"' not in model_json  # The model has no byte fallback.
            and pipeline["normalizer"]
            and pipeline["pre_tokenizer"]
            and all(token["special"] for token in pipeline["added_tokens"])
        )

    def tokenize_texts(self, texts: Sequence[str]) -> list[list[int]]:
        """Return the token IDs of each of `texts`."""
        words_by_text = list(map(self._split_words, texts))
        if new_words := set().union(*words_by_text).difference(self._ids_by_word):
            substrings = {
                word[start:end]
                for word in new_words
                for start in range(len(word))
                for end in range(start + 1, min(len(word), start + self._max_piece_chars) + 1)
            }
            found_ids = set(map(self._ids_by_piece.get, substrings))
            ids = self._required_ids + [
                piece_id
                for piece_id in found_ids.difference(self._required_ids)
                if piece_id is not None
            ]
            model = self._build_subset(ids, {}).model
            for word in new_words:
                self._ids_by_word[word] = [ids[token.id] for token in model.tokenize(word)]
        return [
            [piece_id for word in words for piece_id in self._ids_by_word[word]]
            for words in words_by_text
        ]

    def _split_words(self, text: str) -> list[str]:
        string = PreTokenizedString(text)
        string.normalize(self._pipeline.normalizer.normalize)
        self._pipeline.pre_tokenizer.pre_tokenize(string)
        return [word for word, _, _ in string.get_splits("normalized", "byte")]

    def _build_subset(self, ids: list[int], config: dict[str, Any]) -> Tokenizer:
        """Build `config` with only the pieces `ids`, of which the first is the unknown token."""
        vocabulary = [self._vocabulary[piece_id] for piece_id in ids]
        model = {"type": "Unigram", "unk_id": 0, "vocab": vocabulary}
        tokenizer: Tokenizer = Tokenizer.from_buffer(orjson.dumps(config | {"model": model}))
        return tokenizer


def load_tokenizer(path: Path) -> TextTokenizer:
    """Return the process-wide tokenizer for the tokenizer.json at `path`."""
    # The vocabulary is nearly all of the file, so it is compared without being parsed.
    content = path.read_bytes()
    model_start = content.index(_MODEL_KEY)
    config = orjson.loads(content[:model_start] + _MODEL_KEY + b"null}")
    pipeline = {key: config[key] for key in _PIPELINE_KEYS if key in config}
    return _create_tokenizer(orjson.dumps(pipeline), content[model_start:])


_create_tokenizer = cache(TextTokenizer)

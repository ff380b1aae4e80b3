"""A partial Unigram vocabulary gives the IDs of the complete one."""

import threading
from itertools import product
from pathlib import Path
from random import Random

import pytest
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers

from gatekeeper.inference import tokenization


def save_tokenizer(path: Path, seed: int, max_length: int = 8) -> Tokenizer:
    rng = Random(seed)
    pieces = ["".join(chars) for size in (1, 2, 3) for chars in product("▁abя語", repeat=size)]
    vocabulary = [(piece, -rng.randint(1, 40) / 3) for piece in rng.sample(pieces, 90)]
    tokenizer = Tokenizer(models.Unigram([("<s>", 0.0), ("<unk>", 0.0), *vocabulary], 1))
    tokenizer.normalizer = normalizers.NFKC()
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace()
    tokenizer.add_special_tokens(["<s>", "<unk>"])
    tokenizer.enable_truncation(max_length)
    tokenizer.save(str(path))
    tokenizer.no_truncation()
    tokenizer.encode_special_tokens = True
    return tokenizer


@pytest.mark.parametrize("seed", range(4))
def test_tokenize_texts_before_and_after_partial_limit_matches_complete_model(
    tmp_path: Path, monkeypatch: pytest.MonkeyPatch, seed: int
) -> None:
    monkeypatch.setattr(tokenization, "short_process", threading.Event())
    monkeypatch.setattr(tokenization, "_MAX_PARTIAL_CHARS", 3000)
    tokenization.short_process.set()
    reference = save_tokenizer(tmp_path / "tokenizer.json", seed)
    tokenizer, rng = tokenization.load_tokenizer(tmp_path / "tokenizer.json"), Random(seed)
    symbols = [*"aabbя語ａ  \n😀", "<s>", "<unk>"]
    backend_types = set()
    for _ in range(20):
        texts = ["".join(rng.choices(symbols, k=rng.randrange(30))) for _ in range(10)]
        expected = [encoding.ids for encoding in reference.encode_batch(texts)]
        assert tokenizer.tokenize_texts(texts) == expected
        backend_types.add(type(tokenizer._backend))
    assert len(backend_types) == 2


def test_load_tokenizer_with_equal_vocabularies_shares_one_instance(tmp_path: Path) -> None:
    paths = [tmp_path / f"{index}.json" for index in range(3)]
    for path, seed, max_length in zip(paths, (10, 10, 11), (8, 16, 8), strict=True):
        save_tokenizer(path, seed, max_length)
    first, second, third = map(tokenization.load_tokenizer, paths)
    assert first is second is not third

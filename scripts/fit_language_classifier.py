"""Fit the weights of the language classifier.

    python scripts/fit_language_classifier.py [--locale-directory /usr/share/locale]

The counts come from wordfreq's word lists. For a language without a list, they come from
the system's gettext catalogs and Babel's display names. A fifth of the messages is held out.
"""

import argparse
import gettext
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from zlib import crc32

import numpy as np
import wordfreq
from babel import Locale

from gatekeeper.text.language_classifier import (
    LANGUAGES,
    NGRAM_BUCKET_BITS,
    UNITS_PER_NAT,
    WEIGHTS_PATH,
    WORD_BUCKET_COUNT,
    hash_ngrams,
    hash_words,
    join_words,
)

WORD_LISTS = {"hr": ["sh"], "ms": ["ms", "id"], "no": ["nb"], "tl": ["fil"]}
# wordfreq has Serbian only in Latin script, and Chinese only in simplified characters.
LOCALES = {code: code for code in ("az", "be", "et", "eu", "mr", "sq", "sr", "yo")} | {
    "ku": "ckb",
    "zh": "zh_TW",
}
MAX_WORD_COUNT = 60_000
FREQUENCY_EXPONENT = 0.85  # Questions and keywords have fewer function words than running text.
UNSEEN_PROBABILITY = 2e-7


def read_translations(locale: str, locale_directory: Path) -> Iterator[tuple[str, str]]:
    """Yield English texts with their translations into `locale`."""
    for path in sorted(locale_directory.glob(f"{locale}/LC_MESSAGES/*.mo")):
        # The iso-codes catalogs have only names. Some catalogs have an invalid header.
        if not path.name.startswith("iso_"):
            with path.open("rb") as file, suppress(ValueError, IndexError):
                for source, translation in gettext.GNUTranslations(file)._catalog.items():
                    if isinstance(source, str) and crc32(source.encode()) % 5:
                        yield source, translation
    for attribute in ("languages", "territories", "scripts", "currencies"):
        english_names = getattr(Locale("en"), attribute)
        for key, name in getattr(Locale.parse(locale), attribute).items():
            yield english_names.get(key, ""), name


def load_frequencies(language: str, locale_directory: Path) -> Iterator[dict[str, float]]:
    """Yield the word frequencies of each source of `language`."""
    for name in WORD_LISTS.get(language, [language]):
        if name in wordfreq.available_languages("small"):
            yield dict(islice(wordfreq.get_frequency_dict(name, "small").items(), MAX_WORD_COUNT))
    if locale := LOCALES.get(language):
        counts = Counter()
        for source, translation in read_translations(locale, locale_directory):
            source_words = set(join_words(source).split())
            counts.update(set(join_words(translation).split()) - source_words)
        yield dict(counts)


def estimate_probabilities(frequencies: dict[str, float]) -> np.ndarray:
    """Return the probability of each n-gram bucket, followed by that of each word bucket."""
    entries = [join_words(entry)[:-1] for entry in frequencies]
    words, values = "".join(entries) + " ", np.array(list(frequencies.values()))
    weights = np.append(np.repeat(values**FREQUENCY_EXPONENT, list(map(len, entries))), 0)
    ngram_counts = sum(
        np.bincount(buckets, weights[: len(buckets)] * is_valid, 2**NGRAM_BUCKET_BITS)
        for buckets, is_valid in hash_ngrams(words)
    )
    word_weights = np.repeat(values, [entry.count(" ") for entry in entries])
    word_counts = np.bincount(hash_words(words), word_weights, WORD_BUCKET_COUNT)
    return np.append(ngram_counts / ngram_counts.sum(), word_counts / word_counts.sum())


def main() -> None:
    """Write the weights to `WEIGHTS_PATH`."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--locale-directory", type=Path, default=Path("/usr/share/locale"))
    locale_directory = parser.parse_args().locale_directory
    columns = [
        np.mean(list(map(estimate_probabilities, load_frequencies(code, locale_directory))), axis=0)
        for code in LANGUAGES
    ]
    weights = UNITS_PER_NAT * np.log1p(np.stack(columns, axis=1) / UNSEEN_PROBABILITY)
    np.save(WEIGHTS_PATH, weights.round().astype(np.uint8))


if __name__ == "__main__":
    main()

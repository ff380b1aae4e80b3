"""The vectorised operations and the cache beneath computed answers."""

import re
from random import Random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gatekeeper import Gatekeeper
from gatekeeper.computing import parse_cache
from gatekeeper.computing.lines.log_lines import LogLines
from gatekeeper.computing.reading import read_tables
from gatekeeper.computing.text_array import TextArray, split_columns
from gatekeeper.storage.records import DocumentFilter


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(st.text("a1:.é北\0\n", max_size=12), max_size=6))
def test_text_array_any_text_matches_string_methods(texts):
    expected = [line for text in texts for line in text.split("\n")]
    lines = TextArray.split_lines(texts)
    assert (list(lines), lines[::2]) == (expected, expected[::2])
    assert lines.join_lines() == "\n".join(expected)
    assert lines.find_nonempty().tolist() == [i for i, line in enumerate(expected) if line]
    assert lines.find_substring("1.").tolist() == [i for i, x in enumerate(expected) if "1." in x]
    assert list(lines.mask_digits()) == [line.replace("1", "0") for line in expected]
    prefixes = [re.sub(":(?![0-9]).*", ":", line) for line in expected]
    assert list(lines.cut_prefixes([b":"], [b"09"], 1)) == prefixes
    assert list(TextArray.from_strings(texts)) == texts
    assert lines.take_items(np.arange(len(lines))[::-2]).join_lines() == "\n".join(expected[::-2])
    values, codes = lines.encode_dictionary()
    assert list(values) == list(dict.fromkeys(expected))
    assert list(values.take_items(codes)) == expected


@pytest.mark.parametrize("alphabet", ["ab", "abcdefgh\0é", "a\n"])
def test_text_array_several_blocks_matches_string_methods(alphabet):
    random = Random(0)
    lengths = random.choices([0, 1, 3, 7, 8, 21], k=30_000)
    expected = ["".join(random.choices(alphabet, k=length)) for length in lengths]
    strings = TextArray.from_strings(expected)
    values, codes = strings.encode_dictionary()
    assert list(values) == list(dict.fromkeys(expected))
    assert list(values.take_items(codes)) == expected
    assert strings.find_substring("aa").tolist() == [i for i, x in enumerate(expected) if "aa" in x]


@pytest.mark.parametrize(
    ("rows_text", "expected"),
    [
        ("| é ||\n|北| 2 |", [[" é ", "北"], ["", " 2 "]]),
        ("|a|b|c|\n|d|", []),
        ("|a|b|\nc|d|e|", []),
        ("|a|b|c", []),
        ("|a\\|b|", []),
    ],
)
def test_split_columns_two_columns_requires_aligned_rows(rows_text, expected):
    assert list(map(list, split_columns(rows_text, 2))) == expected


@pytest.mark.parametrize("has_seconds", [True, False])
@pytest.mark.parametrize("prefix", ["2025-03-04 ", "Mar  4 ", "192.0.2.1 - - [04/Mar/2025:"])
def test_group_timestamps_stack_traces_equals_parsing_each_line(prefix, has_seconds):
    times = [(minute, second) for minute in (0, 1, 30) for second in (5, 5, 40)]
    text = "".join(
        f"{prefix}10:{minute:02}:{second:02} job\n  at main\n" for minute, second in times
    )
    log = LogLines({"a.log": text, "b.log": "  at main"})
    timestamps, codes = log.group_timestamps(log.nonblank_indexes, has_seconds=has_seconds)
    *actual, undated = (timestamps[code] for code in codes)
    expected = [(10, *time[: 1 + has_seconds]) for time in times for _ in range(2)]
    assert [timestamp[3 : 5 + has_seconds] for timestamp in actual] == expected
    assert undated is None
    assert log.group_timestamps(np.zeros(0, np.int64), has_seconds=has_seconds)[0] == []


def test_read_tables_cached_table_is_reused_until_file_changes(tmp_path, monkeypatch):
    monkeypatch.setattr(parse_cache, "_MIN_CACHED_CHARS", 0)
    path, keeper = tmp_path / "vans.csv", Gatekeeper(tmp_path / "index")

    def read_table():
        retriever = keeper.create_retriever(DocumentFilter())
        (chunk,) = retriever.load_openings().values()
        return read_tables(retriever.scan_document(chunk))[0]

    path.write_text("van,seats\nV-1,3\nV-2,5\n")
    keeper.add(path)
    assert read_table() is read_table()
    with path.open("a") as file:
        file.write("V-3,7\n")
    assert read_table().problem == "the file has changed since it was indexed"
    keeper.add(path)
    assert (read_table().row_count, read_table().problem) == (3, "")

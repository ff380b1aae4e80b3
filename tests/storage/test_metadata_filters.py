"""`where` on both backends: a comparison with a reference model, and the errors of bad input."""

import json
import operator
import random
from datetime import date

import pytest

from gatekeeper import Document, Gatekeeper, Settings
from gatekeeper.errors import InputError
from gatekeeper.storage.records import DocumentFilter

NAMES = ["year", "tags", "tenant", "имя"]
NUMBERS = [-1, 0, 1, 1.0, 2.5, 9, 10, 2**63]
STRINGS = ["1", "10", "9", "B", "a", "a\0b", '["a"]', "é", "\uffee", "😀", "2025-03-01"]
SCALARS = [*NUMBERS, *STRINGS, True, False]
COMPARISONS = {"gt": operator.gt, "gte": operator.ge, "lt": operator.lt, "lte": operator.le}


def generate_value(generator, scalars=SCALARS):
    if generator.random() < 0.6:
        return generator.choice(scalars)
    return generator.sample(scalars, generator.randrange(4))


def generate_metadata(generator, scalars):
    return {name: generate_value(generator, scalars) for name in NAMES if generator.random() < 0.5}


def generate_condition(generator):
    if generator.random() < 0.3:
        return generate_value(generator)
    bounds = generator.choice([NUMBERS, STRINGS])
    return {
        name: generator.choice(bounds) if name in COMPARISONS else generate_value(generator)
        for name in generator.sample(["eq", "ne", *COMPARISONS], generator.randint(1, 2))
    }


def to_list(value):
    return value if isinstance(value, list) else [value]


def matches_model(value, condition):
    operands = condition if isinstance(condition, dict) else {"eq": condition}
    elements = to_list(value)
    for name in operands.keys() & {"eq", "ne"}:
        has_equal = bool(set(map(repr, elements)) & set(map(repr, to_list(operands[name]))))
        if has_equal != (name == "eq"):
            return False
    if not (bounds := {name: operands[name] for name in operands.keys() & COMPARISONS}):
        return True
    types = (str,) if isinstance(next(iter(bounds.values())), str) else (int, float)
    return any(
        type(element) in types
        and all(COMPARISONS[name](element, bound) for name, bound in bounds.items())
        for element in elements
    )


def test_where_with_random_conditions_equals_reference_model(index_location):
    generator, keeper = random.Random(19), Gatekeeper(index_location)
    documents, expected_metadata = [], {}
    for number in range(60):
        metadata, front_matter = (generate_metadata(generator, SCALARS) for _ in range(2))
        lines = "".join(
            f"{name}: {json.dumps(value, ensure_ascii=False)}\n"
            for name, value in front_matter.items()
        )
        text = f"---\n{lines}---\nSome text." if lines else "Some text."
        documents.append(Document(f"d{number}", text, metadata=metadata))
        front_matter.pop("tenant", None)
        expected_metadata[f"d{number}"] = front_matter | metadata
    keeper.add(documents, embed="later")
    assert keeper.metadata(list(expected_metadata)) == expected_metadata
    store, match_counts = keeper._store, set()
    for _ in range(250):
        names = generator.sample(NAMES, generator.randint(1, 2))
        where = {name: generate_condition(generator) for name in names}
        expected_ids = {
            document_id
            for document_id, metadata in expected_metadata.items()
            if all(matches_model(metadata.get(name, []), where[name]) for name in where)
        }
        assert keeper.documents(where=where).keys() == expected_ids, where
        chunk_ids = store.select_chunk_ids(DocumentFilter(where=where)).ids.tolist()
        assert {record.id for _, record in store.get_chunks(chunk_ids).values()} == expected_ids
        match_counts.add(len(expected_ids))
    assert len(match_counts) > 20


def test_where_with_date_objects_compares_iso_strings(keeper):
    documents = [Document(str(n), "Text.", metadata={"day": date(2026, n, 1)}) for n in (2, 11)]
    keeper.add(documents, embed="later")
    assert list(keeper.documents(where={"day": {"gt": date(2026, 3, 1)}})) == ["11"]
    assert list(keeper.documents(where={"day": "2026-02-01"})) == ["2"]


def test_context_with_reserved_name_ignores_front_matter_and_cached_context(keeper):
    keeper.add(Document("note", "---\nowner: kim\n---\nThe guest wifi is called Heron."))
    question, where = "What is the guest wifi called?", {"owner": "kim"}
    assert keeper.context(question, where=where).passages
    keeper.reserve_metadata(["owner"])
    assert not keeper.context(question, where=where).passages
    other = Gatekeeper(keeper.location, settings=Settings.load(reserved_metadata="team, owner"))
    assert other.metadata(["note"]) == {"note": {}}


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        ({"year": {"$gte": 1}}, "where['year'] has the unknown operator '$gte'"),
        ({"year": {}}, "where['year'] has {}"),
        ({"year": {"gt": [1]}}, "gt [1]"),
        ({"year": {"gt": True}}, "gt True"),
        ({"year": {"lt": float("nan")}}, "lt nan"),
        ({"year": {"gt": 1, "lt": "9"}}, "{'gt': 1, 'lt': '9'}"),
        ({"year": {"ne": None}}, "value None"),
        ({"year": [[1]]}, "value [1]"),
        ({7: 1}, "name 7"),
        ("year>1", "'year>1'"),
    ],
)
def test_document_filter_with_invalid_where_names_value(where, expected):
    with pytest.raises(InputError) as error:
        DocumentFilter(where=where)
    assert expected in str(error.value)


@pytest.mark.parametrize(
    ("metadata", "expected"),
    [
        ({"a": None}, "None for 'a'"),
        ({"a": [1, [2]]}, "[2] for 'a'"),
        ({"a": {"b": 1}}, "{'b': 1} for 'a'"),
        ({3: "a"}, "name 3"),
        (["a=1"], "['a=1']"),
    ],
)
def test_add_with_invalid_metadata_names_value(keeper, metadata, expected):
    for call in (
        lambda: keeper.add([], metadata=metadata),
        lambda: Document("a", "", "", metadata),
    ):
        with pytest.raises(InputError) as error:
            call()
        assert expected in str(error.value)

import pytest

from gatekeeper import Document
from gatekeeper.chunking.chunker import build_single_chunk
from gatekeeper.scoring.fact_support import find_supporting_sentences

TEXT = """\
Firmware 4.1 added SNMP traps. Firmware 4.2 fixes BGP flaps. The gateway address is 10.0.0.1.
The hold timer expires after 90 seconds. Telnet is not supported on the uplink.
Remote logging is disabled by default. The fan is replaceable but the chassis is not replaceable.
Alice Moreau approved the change on port Gi0/1. The sensor stops at -5 degrees.

| Device | Rack |
|---|---|
| osl-core-165 | R12 |
| osl-core-166 | R14 |
| osl-core-167 | Which one? It was moved. Ask Dana. |

These features are not available:

- multicast routing

Прошивка 5.0 не поддерживает шифрование.
"""
CHUNK = build_single_chunk(Document("notes.md", TEXT), 500)


def find_supporting_texts(fact):
    return list(map(CHUNK.get_sentence_text, find_supporting_sentences(fact, CHUNK)))


@pytest.mark.parametrize(
    ("fact", "expected"),
    [
        ("firmware 4.2 fixes BGP flaps", "Firmware 4.2 fixes BGP flaps."),
        ("BGP flaps are fixed by firmware 4.2.", "Firmware 4.2 fixes BGP flaps."),
        ("Firmware 4.2 resolves BGP flaps.", "Firmware 4.2 fixes BGP flaps."),
        ("The uplink doesn't support Telnet.", "Telnet is not supported on the uplink."),
        ("The fan is replaceable.", "The fan is replaceable but"),
        ("The chassis is not replaceable.", "The fan is replaceable but"),
        ("Device osl-core-166 is in rack R14.", "osl-core-166 | R14"),
        ("Multicast routing is not available.", "multicast routing"),
        ("Прошивка 5.0 шифрование не поддерживает.", "Прошивка 5.0"),
    ],
)
def test_find_supporting_sentences_supported_fact_gives_its_sentence(fact, expected):
    [text] = find_supporting_texts(fact)
    assert expected in text


@pytest.mark.parametrize(
    "fact",
    [
        "Firmware 4.3 fixes BGP flaps.",
        "Firmware 4.1 fixes BGP flaps.",
        "Firmware 4.2 fixes OSPF flaps.",
        "Firmware 4.2 does not fix BGP flaps.",
        "The gateway address is 10.0.0.10.",
        "The hold timer expires after 90 minutes.",
        "The hold timer expires after nine seconds.",
        "The sensor stops at 5 degrees.",
        "Telnet is supported on the uplink.",
        "Remote logging is enabled by default.",
        "The chassis is replaceable.",
        "The fan is not replaceable.",
        "Alice Moreau approved the change on port Gi0/2.",
        "Bruno Keller approved the change on port Gi0/1.",
        "Device osl-core-165 is in rack R14.",
        "Multicast routing is available.",
        "Прошивка 5.0 поддерживает шифрование.",
        "The canteen opens at noon.",
        "Firmware 4.2 fixes BGP flaps. It costs 40 dollars.",
        "...",
    ],
)
def test_find_supporting_sentences_unsupported_fact_gives_none(fact):
    assert find_supporting_texts(fact) == []


def test_find_supporting_sentences_every_verbatim_sentence_supports_itself():
    for index in range(len(CHUNK.sentences)):
        assert find_supporting_sentences(CHUNK.get_sentence_text(index), CHUNK) == [index]


def test_find_supporting_sentences_fact_of_two_sentences_gives_both():
    fact = "Firmware 4.2 fixes BGP flaps. Firmware 4.1 added SNMP traps."
    assert find_supporting_sentences(fact, CHUNK) == [1, 0]

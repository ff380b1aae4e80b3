"""Texts and metadata for the tests of the framework adapters."""

QUESTION = "Which firmware fixes BGP flaps?"
EVIDENCE = "Firmware 7.2 fixes the BGP flaps that occurred under heavy update load."
IRRELEVANT_TEXT = "The canteen serves soup on Mondays."
METADATA_BY_ID = {
    "a-2024": {"tenant": "a", "year": 2024, "tags": ["bgp", "edge"]},
    "a-2025": {"tenant": "a", "year": 2025, "tags": ["bgp"]},
    "b-2026": {"tenant": "b", "year": 2026},
    "untagged": {},
}
WEIGHT_TEXTS = {
    "kestrel": "The Kestrel K-400 weighs 9 kg.",
    "heron": "The Heron H-20 has 24 ports and a quiet fan, and it weighs 4 kg.",
}
HISTORY = [
    {"role": "user", "content": "How many ports does the Heron H-20 have?"},
    {"role": "assistant", "content": "It has 24 ports."},
]
FOLLOW_UP = "How much does it weigh?"

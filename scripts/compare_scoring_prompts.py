"""Compare prompts that ask a language model to score a chunk. See docs/benchmarks.md.

DATA holds a directory for each set, with corpus.jsonl ({id, title, text}) and questions.jsonl
({id, question, evidence, document?}). Replies are kept in the --out file, so a run can resume.
"""

import argparse
import math
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path
from statistics import mean
from typing import Any

import orjson
from question_sets import find_evidence_sentences

from gatekeeper.chunking.chunk import Chunk
from gatekeeper.chunking.chunker import chunk_document
from gatekeeper.chunking.document import Document
from gatekeeper.evaluation.questions import normalize_text
from gatekeeper.llm.client import ChatClient, create_chat_client
from gatekeeper.llm.endpoint import SCORER_ROLE
from gatekeeper.llm.reply import ChatReply
from gatekeeper.llm.request import ChatRequest
from gatekeeper.scoring import llm_requests
from gatekeeper.scoring.calibration import sigmoid
from gatekeeper.scoring.llm_requests import BLANK_CHUNK
from gatekeeper.scoring.llm_scorer import insert_best_keyword_match
from gatekeeper.settings import Settings
from gatekeeper.text.terms import extract_terms

Row = dict[str, Any]
Case = tuple[Row, list[Chunk]]
FACTS = Settings().facts
THRESHOLD = Settings().threshold
# Keyword ranks among the chunks without evidence: a near miss and a typical candidate.
DISTRACTOR_RANKS = (2, 24)
BATCH_QUESTIONS = 16


def build_json_request(question: str, chunk: Chunk) -> ChatRequest:
    """Ask for the relevance and the sentence numbers in one JSON object."""
    return llm_requests.build_extraction_request(question, chunk, facts=FACTS)


def build_quote_request(question: str, chunk: Chunk) -> ChatRequest:
    """Ask for a numeric score and a copied quote."""
    fields = {
        "score": {"type": "integer", "minimum": 0, "maximum": 100},
        "quote": {"type": "string", "minLength": 20, "maxLength": 200},
    }
    instruction = (
        'How well does the passage answer the question? Reply in JSON. "score" is from 0 to 100. '
        '"quote" copies, word for word, the sentence that holds the answer.'
    )
    schema = llm_requests.build_schema(chunk, FACTS) | {
        "properties": fields,
        "required": list(fields),
    }
    return ChatRequest(
        [{"role": "user", "content": llm_requests.format_passage(question, chunk) + instruction}],
        72,
        schema,
    )


PROMPT_STYLES = {
    "verdict_first": build_json_request,
    "one_word": llm_requests.build_relevance_request,
    "written": build_quote_request,
}


def build_cases(directory: Path) -> Iterator[Case]:
    """Yield each question in `directory` with its evidence chunk, then distractors."""
    documents = (
        Document(id=row["id"], title=row["title"], text=row["text"])
        for row in read_jsonl(directory / "corpus.jsonl")
    )
    chunks = [
        chunk for document in documents for chunk in chunk_document(document, chunk_tokens=200)
    ]
    words = [set(extract_terms(f"{chunk.subject} {chunk.text}")) for chunk in chunks]
    texts = [normalize_text(chunk.text) for chunk in chunks]
    frequency = Counter(word for chunk_terms in words for word in chunk_terms)
    for question in read_jsonl(directory / "questions.jsonl"):
        query_terms = set(extract_terms(question["question"]))
        overlap = [
            sum(
                math.log(len(chunks) / frequency[word])
                for word in sorted(query_terms & chunk_terms)
            )
            for chunk_terms in words
        ]
        ranked = sorted(range(len(chunks)), key=lambda index: -overlap[index])
        ranked = [
            index for index in ranked if question.get("document") in (None, chunks[index].source)
        ]
        evidence = [normalize_text(text) for text in question["evidence"][0]]
        evidence_chunks = {
            index: chunks[index]
            for index in ranked
            if any(text in texts[index] for text in evidence)
        }
        others = [chunks[index] for index in ranked if index not in evidence_chunks]
        if evidence_chunks and others:
            distractors = [others[min(rank, len(others) - 1)] for rank in DISTRACTOR_RANKS]
            yield question, [next(iter(evidence_chunks.values())), *distractors]


def collect_replies(client: ChatClient, style: str, batch: list[Case]) -> Iterator[Row]:
    """Yield each question's replies for its evidence chunk, its distractors and a blank chunk."""
    groups = [
        [PROMPT_STYLES[style](question["question"], chunk) for chunk in [*chunks, BLANK_CHUNK]]
        for question, chunks in batch
    ]
    if style == "written":
        # Only the evidence chunk's quote is checked, so the other replies are cut short.
        groups = [
            [first, *(replace(request, max_tokens=8) for request in rest[:-1])]
            for first, *rest in groups
        ]
    requests = [request for group in groups for request in group]
    replies = iter(client.complete_all(requests, concurrency=len(requests)))
    for (question, _), group in zip(batch, groups, strict=True):
        summaries = [summarize_reply(style, reply) for reply in islice(replies, len(group))]
        yield {"way": style, "id": question["id"], "replies": summaries}


def summarize_reply(style: str, reply: ChatReply | Exception) -> Row:
    if isinstance(reply, Exception):
        raise reply
    prefix = llm_requests.RELEVANT_FIELD if style == "verdict_first" else llm_requests.REPLY_START
    log_odds = llm_requests.compute_yes_log_odds(prefix, reply.tokens)
    return {"text": reply.text, "odds": log_odds, "written": reply.output_tokens}


def print_report(style: str, cases: list[Case], groups: list[list[Row]]) -> None:
    print(f"{style}: {mean(group[0]['written'] for group in groups):.0f} tokens on the evidence")
    if style == "written":
        numbers = [[re.findall(r"\d+", reply["text"])[0] for reply in group] for group in groups]
        print_scores("as written", [[int(number) / 100 for number in row] for row in numbers])
    else:
        log_odds = [[reply["odds"] for reply in group] for group in groups]
        print_scores("raw", [[sigmoid(value) for value in row[:-1]] for row in log_odds])
        less_blank = [[sigmoid(value - row[-1]) for value in row[:-1]] for row in log_odds]
        print_scores("less the blank", less_blank)
    if style != "one_word":
        counts: Counter[str] = Counter()
        for (question, (chunk, *_)), (reply, *_) in zip(cases, groups, strict=True):
            check = check_quote if style == "written" else check_sentence_numbers
            counts.update(check(question, chunk, reply["text"]))
        print("  " + ", ".join(f"{name} {count}/{len(cases)}" for name, count in counts.items()))


def print_scores(name: str, rows: list[list[float]]) -> None:
    first = sum(evidence > max(others) for evidence, *others in rows)
    kept = sum(row[0] >= THRESHOLD for row in rows)
    passed = [score >= THRESHOLD for row in rows for score in row[1:]]
    print(
        f"  {name}: evidence first {first}/{len(rows)}, kept {kept}/{len(rows)}, "
        f"distractors passed {sum(passed)}/{len(passed)}"
    )


def check_quote(question: Row, chunk: Chunk, text: str) -> dict[str, bool]:
    """Check the quote in the reply `text`, ignoring punctuation and a copied sentence number."""
    quote = normalize_text(re.sub(r"^\W*\d+[)}]", "", text.partition('"quote":')[2]))
    verbatim = quote in normalize_text(chunk.text)
    return {
        "verbatim": verbatim,
        "verbatim and evidence": verbatim
        and any(
            quote[:40] in (sentence := normalize_text(chunk.get_sentence_text(index)))
            or sentence in quote
            for index in find_evidence_sentences(chunk, question["evidence"][0])
        ),
    }


def check_sentence_numbers(question: Row, chunk: Chunk, text: str) -> dict[str, bool]:
    expected = set(find_evidence_sentences(chunk, question["evidence"][0]))
    named = [number - 1 for number in orjson.loads(text)["sentences"]]
    with_keyword_match = insert_best_keyword_match(question["question"], chunk, named)[:FACTS]
    return {
        "evidence named first": named[0] in expected,
        "named": not expected.isdisjoint(named),
        "named or closest in words": not expected.isdisjoint(with_keyword_match),
    }


def read_jsonl(path: Path) -> list[Any]:
    return [orjson.loads(line) for line in path.read_bytes().splitlines()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--scorer-url", required=True)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--sets", nargs="+", default=["xquad-en", "nq", "aws-docs", "contracts"])
    parser.add_argument("--ways", nargs="+", choices=PROMPT_STYLES, default=list(PROMPT_STYLES))
    parser.add_argument("--questions", type=int, default=4, help="from each set")
    arguments = parser.parse_args()
    client = create_chat_client(
        SCORER_ROLE, Settings.load(scorer_url=arguments.scorer_url, scorer_timeout=600)
    )
    cases = [
        (question | {"id": f"{name}/{question['id']}"}, chunks)
        for name in arguments.sets
        for question, chunks in islice(build_cases(arguments.data / name), arguments.questions)
    ]
    arguments.out.touch()
    for style in arguments.ways:
        done = {row["id"] for row in read_jsonl(arguments.out) if row["way"] == style}
        pending = (case for case in cases if case[0]["id"] not in done)
        while batch := list(islice(pending, BATCH_QUESTIONS)):
            with arguments.out.open("ab") as file:
                file.writelines(
                    orjson.dumps(row) + b"\n" for row in collect_replies(client, style, batch)
                )
        rows = {
            row["id"]: row["replies"] for row in read_jsonl(arguments.out) if row["way"] == style
        }
        print_report(style, cases, [rows[question["id"]] for question, _ in cases])


if __name__ == "__main__":
    main()

"""Time `compress` against LLMLingua-2 on the same 8,000 tokens, after warm-up and with no cache.

Needs `pip install llmlingua`. Usage: python eval/compression_peers.py QUESTION_SET [AGENT_RUNS]
"""

import argparse
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from statistics import median
from time import perf_counter
from typing import Any, NamedTuple
from unittest.mock import patch

from gatekeeper.compression.compressor import compress
from gatekeeper.evaluation.compression.cases import Case, Input, extract_text
from gatekeeper.evaluation.compression.workloads import build_chat_workload, load_agent_workload
from gatekeeper.evaluation.conditions import describe_environment
from gatekeeper.evaluation.formatting import format_markdown_table
from gatekeeper.evaluation.loading import load_question_sets, sample_questions
from gatekeeper.evaluation.tables import Table
from gatekeeper.settings import Settings
from gatekeeper.text.tokens import count_tokens, load_encoding

LLMLINGUA_MODEL = "microsoft/llmlingua-2-bert-base-multilingual-cased-meetingbank"
LLMLINGUA_RATE = 0.33
SETTINGS = Settings(cache_seconds=0)

Compressor = Callable[[Case], Input]


class Timing(NamedTuple):
    """The duration and the output size of one compression."""

    seconds: float
    output_tokens: int


def main() -> None:
    """Print a Markdown table of median times and savings, and the environment."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("questions", type=Path, help="a question set, to build chats and texts")
    parser.add_argument("agent_runs", type=Path, nargs="?", help="JSON Lines of agent runs")
    parser.add_argument("--tokens", type=int, default=8000, help="of each input (default: 8000)")
    parser.add_argument("--inputs", type=int, default=5, help="of each kind (default: 5)")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()

    compressors = run_gatekeeper, load_llmlingua()
    rows = []
    for name, (warm_up_case, *cases) in iter_workloads(options):
        for compressor in compressors:
            compressor(warm_up_case)
        # Alternate the compressors, so that other load on the machine slows both equally.
        timing_pairs = [
            [time_compressor(compressor, case) for compressor in compressors] for case in cases
        ]
        input_tokens = sum(count_all_tokens(case.input) for case in cases)
        row = [name, f"{input_tokens // len(cases):,}"]
        for timings in zip(*timing_pairs, strict=True):
            row.append(f"{1000 * median(timing.seconds for timing in timings):,.0f}")
            row.append(f"{1 - sum(timing.output_tokens for timing in timings) / input_tokens:.0%}")
        speedups = sorted(
            llmlingua.seconds / gatekeeper.seconds for gatekeeper, llmlingua in timing_pairs
        )
        rows.append([*row, f"{median(speedups):.1f} ({speedups[0]:.1f} to {speedups[-1]:.1f})"])
    header = ["Input", "Tokens", "Our ms", "Saved", "LLMLingua-2 ms", "Saved", "Times faster"]
    table = Table(f"Medians of {options.inputs} inputs", header, rows)
    print(format_markdown_table(table), end="\n\n")
    for name, value in describe_environment(SETTINGS, options.seed).items():
        print(f"- {name}: {value}")


def iter_workloads(options: argparse.Namespace) -> Iterator[tuple[str, list[Case]]]:
    """Yield each workload's name, and a warm-up case followed by `options.inputs` cases.

    No input is used twice, so no library can benefit from an internal cache.
    """
    case_count = options.inputs + 1
    question_set = load_question_sets(options.questions, excluded_directory=Path("eval-results"))[0]
    sample = sample_questions(question_set, 2 * case_count, options.seed)
    chats = build_chat_workload(sample, SETTINGS, options.seed, options.tokens).cases
    if len(chats) < 2 * case_count:
        raise SystemExit(
            f"{options.questions} yields {len(chats)} chats, but --inputs {options.inputs} "
            f"needs {2 * case_count}."
        )
    yield "chat", list(chats[:case_count])
    yield "text and a question", [convert_chat_to_text(chat) for chat in chats[case_count:]]
    if options.agent_runs:
        runs = load_agent_workload(options.agent_runs, None, options.seed).cases
        closest = sorted(runs, key=lambda run: abs(count_all_tokens(run.input) - options.tokens))
        yield "agent run", closest[:case_count][::-1]


def count_all_tokens(prompt: Input) -> int:
    """Return the token count of `prompt`, including its system prompt."""
    return count_tokens(extract_text(prompt))


def convert_chat_to_text(chat: Case) -> Case:
    """Return `chat` with its turns joined into one string and its last message as the query."""
    texts = [extract_text([message]) for message in chat.input]  # type: ignore[list-item]
    _, *turns, question = texts
    return replace(chat, input="\n\n".join(turns), query=question)


def run_gatekeeper(case: Case) -> Input:
    """Return the input of `case` compressed by `compress`."""
    result = compress(case.input, case.query, settings=SETTINGS)
    return result.text if isinstance(case.input, str) else result.messages


def load_llmlingua() -> Compressor:
    """Load LLMLingua-2 and return a function that compresses a case; exit if it is missing."""
    try:
        from llmlingua import PromptCompressor  # type: ignore[import-not-found]
    except ModuleNotFoundError:
        raise SystemExit("llmlingua is not installed. Run: pip install llmlingua") from None

    # LLMLingua would download a tiktoken encoding, which fails without internet access.
    with patch("tiktoken.encoding_for_model", return_value=load_encoding()):
        llmlingua: Any = PromptCompressor(LLMLINGUA_MODEL, use_llmlingua2=True, device_map="cpu")

    def run_llmlingua(case: Case) -> Input:
        result = llmlingua.compress_prompt(
            extract_text(case.input), rate=LLMLINGUA_RATE, force_tokens=["\n", "?"]
        )
        return str(result["compressed_prompt"])

    return run_llmlingua


def time_compressor(compressor: Compressor, case: Case) -> Timing:
    """Run `compressor` on `case`, and return its duration and output size."""
    start = perf_counter()
    output = compressor(case)
    return Timing(perf_counter() - start, count_all_tokens(output))


if __name__ == "__main__":
    main()

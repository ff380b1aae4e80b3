"""`gatekeeper ask`, and the parts of it that `chat`, `serve` and `mcp` reuse."""

import argparse
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING
from zlib import crc32

from gatekeeper.cli.index import format_index_summary, print_index_failures
from gatekeeper.cli.metadata import WhereAction
from gatekeeper.cli.options import Subparsers, add_command, load_settings
from gatekeeper.cli.output import (
    print_json,
    print_lines,
    print_stderr,
    print_stdout,
    print_warnings,
)
from gatekeeper.errors import InputError, ModelError
from gatekeeper.results import LOW_CONFIDENCE_WARNING, Answer, Context
from gatekeeper.runtime import short_process
from gatekeeper.settings import Settings

if TYPE_CHECKING:
    from gatekeeper.api import Gatekeeper

COMMON_QUESTION_SETTINGS = (
    "index",
    "preset",
    "scorer_url",
    "threshold",
    "keep",
    "budget",
    "base_url",
    "model",
)
"""The settings that `--help` lists for `ask` and `chat`."""


def register_commands(subparsers: Subparsers) -> None:
    """Add the `ask` command to `subparsers`."""
    parser = add_command(
        subparsers,
        "ask",
        "answer a question, with citations",
        run_ask,
        common_settings=COMMON_QUESTION_SETTINGS,
    )
    parser.add_argument("question", help="the question, in quotes")
    add_question_options(parser)
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    parser.add_argument("--prompt-only", action="store_true", help="print the messages as JSON")


def add_question_options(parser: argparse.ArgumentParser) -> None:
    """Add the arguments that `ask` and `chat` share to `parser`."""
    parser.add_argument(
        "paths", nargs="*", metavar="PATH", help="index these as needed, and answer from them only"
    )
    parser.add_argument("--example", action="store_true", help="answer from the bundled corpus")
    parser.add_argument("--source", metavar="GLOB", help="search only these documents")
    parser.add_argument(
        "--where",
        action=WhereAction,
        metavar="CONDITION",
        help="search only documents with this metadata, such as team=network or 'year>=2025'",
    )
    parser.add_argument("--explain", action="store_true", help="show every candidate and stage")


def run_ask(options: argparse.Namespace) -> int:
    """Print the answer to `options.question`, or only its prompt, and return the exit code."""
    from gatekeeper.cli.preloading import start_preloading

    short_process.set()
    settings = load_settings(options)
    start_preloading(options.question, settings)
    keeper = open_gatekeeper(options, settings)
    context = keeper.context(
        options.question, source=options.source, where=options.where, paths=options.paths or None
    )
    print_rewritten_query(context)
    if not options.prompt_only:
        print_answer(keeper, context, explain=options.explain, as_json=options.json)
        return 0
    print_warnings(context.warnings)
    if context.reason:
        print_stderr(f"Not found. {context.reason}")
    if options.explain:
        print_stderr(*_format_explanation(context, context.seconds))
    print_json(context.messages)
    return 0


def print_rewritten_query(context: Context) -> None:
    """Print `context.query` to stderr if it differs from the question."""
    if context.query != context.question:
        print_stderr(f"Taken as: {context.query}")


def open_gatekeeper(options: argparse.Namespace, settings: Settings | None = None) -> "Gatekeeper":
    """Open the index and add `options.paths` to it, leaving their vectors to the questions.

    Args:
        options: The parsed command line. With `--example`, the path of the bundled corpus is
            appended to `options.paths`.
        settings: The result of `load_settings(options)`, if the caller already has it.

    Returns:
        A `Gatekeeper` with the settings of the command line.

    Raises:
        InputError: If `--example` is combined with paths, or the paths have no readable file.
    """
    from gatekeeper.api import Gatekeeper

    settings = settings or load_settings(options)
    if options.example:
        if options.paths:
            raise InputError("--example cannot be combined with PATH. Remove one of them.")
        # A separate index keeps the example's fictional facts out of the user's answers.
        # Each installation has its own, since the same files at another path are other documents.
        directory = Path(__file__).parent.parent / "example"
        index_name = f"example-index-{crc32(bytes(directory)):08x}"
        settings = replace(settings, index=str(settings.cache_path / index_name))
        options.paths.append(str(directory))
    # With create=False, only `add` creates the index, so a query without paths never does.
    keeper = Gatekeeper(settings=settings, create=False)
    if options.paths:
        report = keeper.add(options.paths, embed="later")
        print_index_failures(report)
        if report.chunks or report.removed or report.skipped:
            print_stderr(format_index_summary(report))
        if not report.added + report.updated + report.renamed + report.unchanged:
            raise InputError(f"There is no readable file in {', '.join(options.paths)}.")
    return keeper


def print_answer(
    keeper: "Gatekeeper", context: Context, *, explain: bool, as_json: bool = False
) -> Answer:
    """Generate and stream the answer, then print its sources and warnings.

    Args:
        keeper: Provides the answer model.
        context: The question and its evidence.
        explain: Whether to add every candidate's score, token counts and stage timings.
        as_json: Whether to print one JSON object instead of streaming text.

    Returns:
        The complete answer.

    Raises:
        ModelError: If the request to the answer model fails.
    """
    from gatekeeper.generation.citations import format_source_lines

    client = keeper.answer_generator.client if context.passages else None
    # An extracted answer begins with the low-confidence warning itself.
    print_warnings(item for item in context.warnings if client or item != LOW_CONFIDENCE_WARNING)
    if client:
        print_stderr(f"Asking {client.model} at {client.host}.")
    on_text = None if as_json else lambda delta: print_stdout(delta, end="")
    try:
        answer = keeper.answer_generator.generate_answer(context, on_text=on_text)
    except ModelError:
        print_stderr("")  # terminate the last line of the interrupted stream
        raise
    if as_json:
        print_json(answer.to_dict(explain=explain))
    else:
        source_lines = format_source_lines(answer)
        print_stdout("\n\n" + "\n".join(source_lines) if source_lines else "")
        if explain:
            print_lines(["", *_format_explanation(context, answer.seconds)])
    print_warnings(warning for warning in answer.warnings if warning not in context.warnings)
    return answer


def _format_explanation(context: Context, stage_seconds: Mapping[str, float]) -> list[str]:
    """Format the `--explain` output: a table of candidates, then token counts and timings."""
    from gatekeeper.generation.citations import shorten_path

    lines = [f"{'score':5}  {'fate':18} {'tokens':>6}  candidate"]
    previous_reason = ""
    for candidate in context.candidates:
        fate = f"{candidate.fate} [{candidate.label}]" if candidate.label else candidate.fate
        note = f"  ({candidate.note})" if candidate.note else ""
        origin = f"{shorten_path(candidate.source)}, {candidate.location}{note}"
        if candidate.reason != previous_reason:
            lines.append(f"# {candidate.reason}")
        lines.append(f"{candidate.display_score:>5}  {fate:18} {candidate.tokens:6}  {origin}")
        previous_reason = candidate.reason
    judges = ", ".join(sorted({candidate.judge for candidate in context.candidates}))
    table = [*lines, "", f"Scored by: {judges}"] if context.candidates else []
    return [*table, _format_token_counts(context), _format_timings(stage_seconds)]


def _format_token_counts(context: Context) -> str:
    saving = f"{context.tokens_saved:,} saved"
    if context.tokens_saved < 0:
        saving = f"{-context.tokens_saved:,} added by labels and context"
    tail_note = ", with the tail shortened" if context.tail_shrunk else ""
    return (
        f"Tokens: {context.tokens_before:,} before, {context.tokens:,} after, {saving}{tail_note}"
    )


def _format_timings(stage_seconds: Mapping[str, float]) -> str:
    """Format the total and its stages. The time to the first token is a part of `answer`."""
    milliseconds = {stage: round(1000 * seconds) for stage, seconds in stage_seconds.items()}
    first_token = milliseconds.pop("first token", None)
    stages = " + ".join(f"{stage} {duration:,}" for stage, duration in milliseconds.items())
    suffix = "" if first_token is None else f" (first token after {first_token:,})"
    return f"Time: {sum(milliseconds.values()):,} ms = {stages}{suffix}"

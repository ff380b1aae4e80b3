"""Implement `gatekeeper eval needle` and `gatekeeper eval qa`."""

import argparse
import sys
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from gatekeeper.cli.eval.arguments import (
    add_run_options,
    create_directories,
    format_recorded_command,
    parse_budgets,
    parse_depths,
    parse_list,
    parse_positive_int,
    parse_price,
)
from gatekeeper.cli.options import Subparsers, add_command, load_settings
from gatekeeper.cli.output import print_stderr, print_stdout
from gatekeeper.errors import InputError, ModelError
from gatekeeper.evaluation.variants import METHOD_LABELS, build_variants, list_default_methods
from gatekeeper.settings import Settings

if TYPE_CHECKING:
    from gatekeeper.evaluation.questions import QuestionSet
    from gatekeeper.evaluation.runner import RunConfig

_DEFAULT_BUDGETS = "512,2048,default"
_DEFAULT_NEEDLE_QUESTION_COUNT = 60


def register_commands(subparsers: Subparsers) -> None:
    """Add the `needle` and `qa` subcommands to `subparsers`."""
    needle_parser = add_command(
        subparsers, "needle", "evaluate on a needle-in-a-haystack corpus", run_needle
    )
    _add_haystack_options(needle_parser)
    add_run_options(needle_parser, f"total questions (default: {_DEFAULT_NEEDLE_QUESTION_COUNT})")
    _add_method_options(needle_parser)

    qa_parser = add_command(subparsers, "qa", "evaluate on your labelled questions", run_qa)
    qa_parser.add_argument(
        "paths", nargs="+", metavar="DIR", help="a question set, or a directory of sets"
    )
    qa_parser.add_argument(
        "--questions-file", type=Path, metavar="FILE", help="the questions, if not in DIR"
    )
    add_run_options(qa_parser, "random sample size per set (default: all)")
    _add_method_options(qa_parser)


def _add_haystack_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--pages",
        type=parse_positive_int,
        default=500,
        metavar="N",
        help="pages to generate (default: 500)",
    )
    parser.add_argument(
        "--depths",
        type=parse_depths,
        default=[0.5],
        help="comma-separated positions from 0 to 1 (default: 0.5)",
    )
    parser.add_argument(
        "--fit",
        type=parse_positive_int,
        nargs="?",
        const=0,
        metavar="TOKENS",
        help="limit a haystack to TOKENS, or to the context window",
    )
    parser.add_argument(
        "--haystacks",
        type=parse_positive_int,
        metavar="N",
        help="haystack count (default: enough for the questions)",
    )
    parser.add_argument(
        "--documents", metavar="PATH", help="insert the needles into these documents instead"
    )


def _add_method_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--methods",
        type=parse_list,
        help=f"comma-separated subset of {', '.join(METHOD_LABELS)} (default: all)",
    )
    parser.add_argument(
        "--budgets",
        type=parse_budgets,
        help=f"token budgets; 'default' is the pipeline without one (default: {_DEFAULT_BUDGETS})",
    )
    parser.add_argument(
        "--raptor",
        choices=("auto", "chat", "extractive"),
        default="auto",
        help="summarizer (default: the answer model, if low-cost)",
    )
    parser.add_argument(
        "--no-reader", action="store_true", help="measure recall only; call no answer model"
    )
    parser.add_argument(
        "--window", type=parse_positive_int, metavar="N", help="answer model's context window"
    )
    parser.add_argument(
        "--price",
        type=parse_price,
        metavar="IN,OUT",
        help="answer model's dollars per million tokens",
    )
    parser.add_argument(
        "--scorer-price",
        type=parse_price,
        metavar="IN,OUT",
        help="scorer's dollars per million tokens",
    )
    parser.add_argument("--yes", action="store_true", help="call a paid model without confirmation")


def run_needle(options: argparse.Namespace) -> int:
    """Generate the haystacks that `options` describe, evaluate them, and return the exit code."""
    from gatekeeper.evaluation.haystacks import compute_max_haystack_tokens, generate_haystacks
    from gatekeeper.evaluation.loading import read_documents
    from gatekeeper.readers.files import resolve_path

    config = _build_run_config(options)
    # `--fit` without a value stores 0.
    max_tokens = compute_max_haystack_tokens(config.models) if options.fit == 0 else options.fit
    documents = None
    if options.documents is not None:
        documents = read_documents(
            resolve_path(options.documents),
            excluded_directory=options.out,
            settings=config.settings,
        )
    haystacks = generate_haystacks(
        haystack_count=options.haystacks,
        seed=options.run_seed,
        page_count=options.pages,
        depths=options.depths,
        question_count=options.questions or _DEFAULT_NEEDLE_QUESTION_COUNT,
        max_tokens=max_tokens,
        documents=documents,
    )
    return _evaluate_question_sets(haystacks, config, options)


def run_qa(options: argparse.Namespace) -> int:
    """Load the question sets in `options.paths`, evaluate them, and return the exit code."""
    from gatekeeper.evaluation.loading import load_question_sets, sample_questions

    question_sets = [
        sample_questions(question_set, options.questions, options.run_seed)
        for path in options.paths
        for question_set in load_question_sets(
            path,
            questions_file=options.questions_file,
            excluded_directory=options.out,
            settings=load_settings(options),
        )
    ]
    names = [question_set.name for question_set in question_sets]
    if duplicates := [name for name in names if names.count(name) > 1]:
        raise InputError(
            f"Two question sets have the directory name {duplicates[0]!r}. "
            "Rename one, or evaluate them separately."
        )
    # The subsets of a set share its name, so the report pools their records.
    subsets = [
        subset for question_set in question_sets for subset in question_set.split_by_corpus()
    ]
    return _evaluate_question_sets(subsets, _build_run_config(options), options)


def _build_run_config(options: argparse.Namespace) -> "RunConfig":
    from gatekeeper.evaluation.endpoints import ModelConfig
    from gatekeeper.evaluation.report import require_report_packages
    from gatekeeper.evaluation.runner import RunConfig

    require_report_packages()  # Fail before the run, which may take hours.
    settings = load_settings(options)
    methods = options.methods or list_default_methods(settings)
    settings.require_scorer_url()
    if "reference" in methods:
        Settings(preset="reference", scorer_url=settings.scorer_url).require_scorer_url()
    budgets = options.budgets or parse_budgets(str(settings.budget or _DEFAULT_BUDGETS))
    variants = build_variants(methods, budgets)
    models = ModelConfig.from_settings(
        settings,
        use_reader=not options.no_reader,
        price=options.price,
        scorer_price=options.scorer_price,
        context_window=options.window,
    )
    if options.raptor == "chat" and not models.reader:
        raise InputError(
            "--raptor chat requires an answer model. Set OPENAI_API_KEY or --base-url."
        )
    return RunConfig(
        variants,
        replace(settings, budget=None),
        models,
        create_directories(options),
        use_llm_summaries=options.raptor == "chat",
    )


def _evaluate_question_sets(
    question_sets: list["QuestionSet"], config: "RunConfig", options: argparse.Namespace
) -> int:
    """Confirm the cost, run the pending tasks, and write and print the report."""
    from gatekeeper.evaluation.conditions import build_notes, describe_conditions
    from gatekeeper.evaluation.corpus import Corpus
    from gatekeeper.evaluation.cost_estimate import (
        describe_pending_costs,
        is_summary_cost_within_limit,
    )
    from gatekeeper.evaluation.fitted_sets import describe_fitted_sets
    from gatekeeper.evaluation.formatting import format_terminal_report
    from gatekeeper.evaluation.records import RESULT_FILES, RunResult
    from gatekeeper.evaluation.report import write_result_files
    from gatekeeper.evaluation.runner import Runner

    if options.raptor == "auto" and (reader := config.models.reader):
        corpora = [
            Corpus(question_set, config.settings, config.work_directory)
            for question_set in question_sets
        ]
        config = replace(config, use_llm_summaries=is_summary_cost_within_limit(corpora, reader))
    runners = [Runner(question_set, config) for question_set in question_sets]

    pending_count = sum(
        len(variants) for runner in runners for _, variants in runner.list_pending_tasks()
    )
    question_count = sum(len(question_set.questions) for question_set in question_sets)
    total_count = len(config.variants) * question_count
    if pending_count < total_count:
        print_stderr(
            f"Resuming: {total_count - pending_count:,} of {total_count:,} records are already in "
            f"{config.work_directory}."
        )
    if cost_messages := describe_pending_costs(runners, config):
        print_stderr(*cost_messages)
        if not options.yes:
            _confirm_cost()

    try:
        records = [record for runner in runners for record in runner.run_evaluation()]
    except (KeyboardInterrupt, ModelError):
        print_stderr("Stopped. Completed records are saved: run the same command to resume.")
        raise
    result = RunResult(
        format_recorded_command(),
        describe_conditions(config, options.run_seed),
        build_notes(config, records),
        records,
        fitted_sets=describe_fitted_sets(question_sets),
    )
    write_result_files(result, options.out)
    print_stdout(format_terminal_report(result))
    print_stderr(f"Wrote {', '.join(RESULT_FILES[:-1])} and {RESULT_FILES[-1]} to {options.out}.")
    return 0


def _confirm_cost() -> None:
    """Raise `InputError` unless the user confirms at a terminal."""
    if sys.stdin.isatty():
        print("Continue? [y/N] ", end="", file=sys.stderr, flush=True)
        if sys.stdin.readline().strip().lower() in ("y", "yes"):
            return
    raise InputError("No prompt was sent. Pass --yes to accept the cost, or use --no-reader.")

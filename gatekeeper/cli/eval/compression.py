"""Define the `gatekeeper eval compress` command."""

import argparse
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

from gatekeeper.cli.eval.arguments import (
    add_run_options,
    create_directories,
    format_recorded_command,
    parse_levels,
    parse_non_negative_int,
)
from gatekeeper.cli.options import Subparsers, add_command, load_settings
from gatekeeper.cli.output import print_stderr, print_stdout
from gatekeeper.settings import Settings

if TYPE_CHECKING:
    from gatekeeper.evaluation.compression.cases import Workload


def register_commands(subparsers: Subparsers) -> None:
    """Add the `compress` subcommand of `gatekeeper eval` to `subparsers`."""
    parser = add_command(subparsers, "compress", "measure compression at each level", _run_command)
    parser.add_argument(
        "paths", nargs="+", metavar="FILE", help="JSON Lines of agent runs, or a question set"
    )
    parser.add_argument(
        "--only", choices=("chats", "chunks"), help="one of a question set's two workloads"
    )
    parser.add_argument(
        "--levels",
        type=parse_levels,
        default="1,default",
        help="of 1,2,3,default (default: 1,default)",
    )
    parser.add_argument(
        "--replays",
        type=parse_non_negative_int,
        metavar="N",
        help="conversations to replay (default: 5 per file of agent runs, and 3 long chats)",
    )
    parser.add_argument(
        "--replay-requests",
        type=parse_non_negative_int,
        default=100,
        metavar="N",
        help="stop each replay after N requests; 0 for no limit (default: 100)",
    )
    add_run_options(parser, "a random sample of the runs or questions (default: all)")


def _run_command(options: argparse.Namespace) -> int:
    """Measure each workload, print its tables and the summary, and write the report."""
    from gatekeeper.evaluation.compression import report
    from gatekeeper.evaluation.compression.measurement import measure_workload
    from gatekeeper.evaluation.compression.peers import load_peers
    from gatekeeper.evaluation.conditions import describe_environment

    settings = load_settings(options)
    measurements, peers = [], load_peers()
    for workload in _iter_workloads(options, settings):
        if options.replays is not None:
            workload = replace(workload, replay_count=options.replays)
        measurements.append(
            measure_workload(workload, options.levels, settings, peers, options.replay_requests)
        )
        print_stdout(report.format_terminal_report(measurements[-1]), end="\n\n")
    notes = [peer.description for peer in peers] or [
        "To compare with Headroom, install headroom-ai."
    ]
    print_stdout(report.format_terminal_summary(measurements, notes))
    environment = describe_environment(settings, options.run_seed)
    report.write_report(measurements, notes, format_recorded_command(), environment, options.out)
    print_stderr(f"Wrote {' and '.join(report.FILE_NAMES)} to {options.out}.")
    return 0


def _iter_workloads(options: argparse.Namespace, settings: Settings) -> Iterator["Workload"]:
    """Yield the agent runs of each file, and the chats and chunks of each question set."""
    from gatekeeper.evaluation.compression.workloads import (
        build_chat_workload,
        build_chunk_workload,
        load_agent_workload,
    )
    from gatekeeper.evaluation.fitted_sets import describe_fitted_sets
    from gatekeeper.evaluation.loading import load_question_sets, sample_questions
    from gatekeeper.readers.files import resolve_path

    for path in [resolve_path(path) for path in options.paths]:
        if not path.is_dir():
            yield load_agent_workload(path, options.questions, options.run_seed)
            continue
        for question_set in load_question_sets(
            path, excluded_directory=options.out, settings=settings
        ):
            sample = sample_questions(question_set, options.questions, options.run_seed)
            workloads = []
            if options.only != "chunks":
                workloads.append(build_chat_workload(sample, settings, options.run_seed))
            if options.only != "chats":
                workloads.append(
                    build_chunk_workload(sample, settings, create_directories(options))
                )
            notes = list(filter(None, [describe_fitted_sets([sample])]))
            yield from (replace(item, notes=[*item.notes, *notes]) for item in workloads)

"""`gatekeeper chat`: answers one question per input line and keeps the chat history."""

import argparse
import io
import sys
from collections.abc import Iterator
from contextlib import suppress
from importlib import import_module
from typing import TYPE_CHECKING

from gatekeeper.cli.ask import (
    COMMON_QUESTION_SETTINGS,
    add_question_options,
    open_gatekeeper,
    print_answer,
    print_rewritten_query,
)
from gatekeeper.cli.options import Subparsers, add_command
from gatekeeper.cli.output import print_stderr, print_stdout
from gatekeeper.errors import GatekeeperError

if TYPE_CHECKING:
    from gatekeeper.api import Gatekeeper

_INPUT_PROMPT = "> "


def register_commands(subparsers: Subparsers) -> None:
    """Add the `chat` command to `subparsers`."""
    parser = add_command(
        subparsers,
        "chat",
        "answer questions and their follow-ups",
        run_chat,
        common_settings=COMMON_QUESTION_SETTINGS,
    )
    add_question_options(parser)


def run_chat(options: argparse.Namespace) -> int:
    """Answer each line of standard input from the index that `options` names.

    Returns:
        The exit code: 1 if the input is piped and a turn failed, otherwise 0.
    """
    from gatekeeper.storage.records import DocumentFilter

    keeper = open_gatekeeper(options)
    # Report a missing index or an invalid filter once, not on every turn.
    keeper.create_retriever(DocumentFilter(where=options.where))
    with keeper.embed_in_background():
        return _answer_questions(keeper, options)


def _answer_questions(keeper: "Gatekeeper", options: argparse.Namespace) -> int:
    is_interactive = sys.stdin.isatty()
    if isinstance(sys.stdin, io.TextIOWrapper):
        sys.stdin.reconfigure(encoding=None if is_interactive else "utf-8-sig", errors="replace")
    lines = _read_terminal_lines() if is_interactive else sys.stdin
    history: list[dict[str, str]] = []
    has_failed_turn = False
    for question in filter(None, map(str.strip, lines)):
        if question == "/new":
            history.clear()
            continue
        try:
            context = keeper.context(
                question,
                history=history,
                source=options.source,
                where=options.where,
                paths=options.paths or None,
            )
            print_rewritten_query(context)
            answer = print_answer(keeper, context, explain=options.explain)
        except GatekeeperError as error:
            print_stderr(f"error: {error}")
            has_failed_turn = True
        except KeyboardInterrupt:
            if not is_interactive:
                raise
            print_stderr("")
        else:
            history.append({"role": "user", "content": question})
            history.append({"role": "assistant", "content": answer.text})
            print_stdout("")
    # An interactive user has seen the error message; a script sees only the exit code.
    return int(has_failed_turn and not is_interactive)


def _read_terminal_lines() -> Iterator[str]:
    """Prompt for lines until end of input. Ctrl-C discards the current line."""
    with suppress(ImportError):  # Windows has no readline; its console provides line editing
        import_module("readline")
    print_stderr("Ask a question. /new clears the history, and Ctrl-D exits.")
    while True:
        try:
            if sys.stdout.isatty():
                yield input(_INPUT_PROMPT)
            else:  # `input` would write the prompt to the redirected standard output
                print(_INPUT_PROMPT, end="", file=sys.stderr, flush=True)
                yield input()
        except KeyboardInterrupt:
            print_stderr("")
        except EOFError:
            print_stderr("")
            return

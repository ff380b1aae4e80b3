"""Format result tables as terminal text or Markdown."""

import re
import textwrap
from collections.abc import Iterable, Mapping

from gatekeeper.evaluation import leaders
from gatekeeper.evaluation.captions import build_caveats, build_heading, describe_scope
from gatekeeper.evaluation.records import RunResult
from gatekeeper.evaluation.summary import DatasetSummary, pool_records, summarize_records
from gatekeeper.evaluation.tables import (
    LEGEND,
    Table,
    build_budget_tables,
    build_tables,
)
from gatekeeper.evaluation.variants import describe_methods

_TERMINAL_WIDTH = 100
_EMPTY_RUN_MESSAGE = "No questions were run."


def format_terminal_report(result: RunResult) -> str:
    """Format the main tables of `result`, and end with the result across all sets."""
    if not result.records:
        return _EMPTY_RUN_MESSAGE
    blocks = []
    for summary in summarize_records(result.records):
        blocks.append(_format_terminal_heading(build_heading(summary)))
        blocks += [
            format_terminal_table(table) for table in build_tables(summary) if not table.is_detail
        ]
        blocks.append(wrap_lines(build_caveats(summary)))
    overall = pool_records(result.records)
    blocks += [wrap_lines([*result.notes, LEGEND]), _format_terminal_heading("Result")]
    blocks += [
        format_terminal_table(_add_scorer_column(table)) for table in build_budget_tables(overall)
    ]
    blocks += [wrap_lines([title, *lines]) for title, lines in _format_findings(overall).items()]
    blocks.append(wrap_lines([describe_scope(overall), result.fitted_sets]).strip())
    return "\n\n".join(filter(None, blocks))


def format_markdown_report(result: RunResult) -> str:
    """Format the result across all sets, the conditions, and then the tables of each set."""
    if not result.records:
        return _EMPTY_RUN_MESSAGE
    overall = pool_records(result.records)
    blocks = ["# Results", *map(_escape_markdown, [describe_scope(overall), result.fitted_sets])]
    findings = _format_findings(overall)
    for title, lines in findings.items():
        blocks += [f"## {title}", format_markdown_list(lines)]
    methods = describe_methods(group.method for group in overall.groups)
    blocks += [
        leaders.LEGEND if findings else leaders.UNRANKED_MESSAGE,
        "## Methods",
        format_markdown_list(f"{label}: {description}" for label, description in methods.items()),
        *map(format_markdown_table, build_budget_tables(overall)),
        format_markdown_conditions(result.command, result.about),
        *map(_escape_markdown, [*result.notes, LEGEND]),
    ]
    for summary in summarize_records(result.records):
        blocks.append(f"## {_escape_markdown(build_heading(summary))}")
        blocks += map(
            _escape_markdown, [leaders.summarize_leaders(summary), *build_caveats(summary)]
        )
        blocks += map(format_markdown_table, build_tables(summary))
    return "\n\n".join(filter(None, blocks)) + "\n"


def format_markdown_conditions(command: str, conditions: Mapping[str, str]) -> str:
    """Format a section with `command` as a code block and `conditions` as a list."""
    items = "\n".join(f"- {name}: {value}" for name, value in conditions.items())
    return f"## Conditions\n\n```sh\n{command}\n```\n\n{items}"


def format_markdown_list(lines: Iterable[str]) -> str:
    """Format the plain text `lines` as a bulleted list."""
    return "\n".join(f"- {_escape_markdown(line)}" for line in lines)


def format_markdown_table(table: Table) -> str:
    """Format `table` as Markdown under a level-3 heading."""
    table = _add_scorer_column(table)
    header, *rows = (
        f"| {' | '.join(map(_escape_markdown, row))} |" for row in [table.header, *table.rows]
    )
    separator = "|---" * len(table.header) + "|"
    return "\n".join([f"### {_escape_markdown(table.title)}\n", header, separator, *rows])


def format_terminal_table(table: Table) -> str:
    """Format `table` as aligned text.

    Columns beyond the terminal width continue in a panel below, which repeats the first column.
    """
    columns = []
    for cells in zip(table.header, *table.rows, strict=True):
        width = max(map(len, cells))
        header, *body = (_replace_control_characters(cell).ljust(width) for cell in cells)
        columns.append([header, "-" * width, *body])
    label_column, *value_columns = columns
    panels = [label_column]
    for column in value_columns:
        extended_width = len(panels[-1][0]) + 2 + len(column[0])
        if panels[-1] is not label_column and extended_width > _TERMINAL_WIDTH:
            panels.append(label_column)
        panels[-1] = [f"{left}  {right}" for left, right in zip(panels[-1], column, strict=True)]
    return f"{table.title}\n" + "\n\n".join("\n".join(map(str.rstrip, rows)) for rows in panels)


def wrap_lines(lines: list[str]) -> str:
    """Wrap each of `lines` to the terminal width with a hanging indent, and join them."""
    return "\n".join(
        textwrap.fill(_replace_control_characters(line), _TERMINAL_WIDTH, subsequent_indent="  ")
        for line in lines
    )


def _format_findings(summary: DatasetSummary) -> dict[str, list[str]]:
    """Return a line for each finding of `summary`, by the title of its metric."""
    return {
        title: [
            f"{finding.label}: {finding.headline}. {finding.detail}".rstrip()
            for finding in leaders.build_findings(summary, metric)
        ]
        for title, metric in leaders.list_ranked_metrics(summary).items()
    }


def _add_scorer_column(table: Table) -> Table:
    if not table.scorers:
        return table
    rows = [[*row, scorer] for row, scorer in zip(table.rows, table.scorers, strict=True)]
    return Table(table.title, [*table.header, "Scorer"], rows)


def _format_terminal_heading(title: str) -> str:
    return f"{_replace_control_characters(title)}\n{'=' * len(title)}"


def _replace_control_characters(text: str) -> str:
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", text)


def _escape_markdown(text: str) -> str:
    # Brackets stay unescaped for readability: they form a link only if "(" follows.
    return re.sub(r"[\\`*_|<&]|(?<=\])\(", r"\\\g<0>", _replace_control_characters(text))

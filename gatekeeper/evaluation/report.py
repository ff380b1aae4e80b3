"""Write the result files of a run. The HTML report is one self-contained file."""

from importlib import import_module
from itertools import count, islice
from pathlib import Path

from gatekeeper.errors import require_extra
from gatekeeper.evaluation import captions, leaders, tables
from gatekeeper.evaluation.formatting import format_markdown_report
from gatekeeper.evaluation.records import RESULT_FILES, RunResult, serialize_result
from gatekeeper.evaluation.summary import DatasetSummary, pool_records, summarize_records
from gatekeeper.evaluation.variants import describe_methods


def require_report_packages() -> None:
    """Raise `InputError` with the install command if Jinja or matplotlib is missing."""
    with require_extra("eval", "The HTML report"):
        import_module("jinja2")
        import_module("matplotlib")


def write_result_files(result: RunResult, output_directory: Path) -> None:
    """Write `result` to the `RESULT_FILES` in `output_directory`, replacing existing files."""
    html_path, markdown_path, json_path = (output_directory / name for name in RESULT_FILES)
    json_path.write_bytes(serialize_result(result))
    markdown_path.write_text(format_markdown_report(result), encoding="utf-8")
    html_path.write_text(render_html_report(result), encoding="utf-8")


def render_html_report(result: RunResult) -> str:
    """Render `result` as an HTML page with tables and inline SVG charts.

    Raises:
        InputError: Jinja or matplotlib is not installed.
    """
    require_report_packages()
    import jinja2

    from gatekeeper.evaluation.charts import assign_styles, build_charts, render_svg
    from gatekeeper.evaluation.explorer import render_question_explorer

    overall = pool_records(result.records)
    styles, chart_indices = assign_styles(overall), count()

    def render_charts(summary: DatasetSummary, limit: int | None = None) -> list[tuple[str, str]]:
        return [
            (caption, render_svg(figure, salt=str(next(chart_indices))))
            for caption, figure in islice(build_charts(summary, styles), limit)
        ]

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("gatekeeper.evaluation"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template("report.html").render(
        result=result,
        overall=overall,
        summaries=summarize_records(result.records),
        methods=describe_methods(group.method for group in overall.groups),
        question_explorer=render_question_explorer(result.records),
        captions=captions,
        leaders=leaders,
        tables=tables,
        render_charts=render_charts,
    )

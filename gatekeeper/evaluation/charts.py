"""Plot the charts of the HTML report. Importing this module requires matplotlib."""

import io
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullLocator, PercentFormatter, StrMethodFormatter

from gatekeeper.evaluation.intervals import Estimate
from gatekeeper.evaluation.leaders import format_budget, list_ranked_metrics
from gatekeeper.evaluation.metrics import ANSWERABLE_CONTEXT_TOKENS, Metric
from gatekeeper.evaluation.summary import REFERENCE_METHOD, DatasetSummary

# Matplotlib's 10-point text is 11 px high if a figure of this width is scaled to 317 px.
_WIDTH_INCHES = 4.0
_PANEL_HEIGHT_INCHES = 2.6
_LEGEND_LINE_INCHES = 0.19
_LEGEND_LINE_CHARS = 38
# The color-blind-safe Okabe-Ito palette, followed by dark colors.
_COLORS = (
    "#0072b2",
    "#e69f00",
    "#009e73",
    "#cc79a7",
    "#56b4e9",
    "#8c6d31",
    "#5e3c99",
    "#000000",
    "#999999",
    "#b2182b",
)
_MARKERS = "s^vDPX<>*"
_FULL_CONTEXT_STYLE: dict[str, Any] = {"color": "#555555", "linestyle": "--", "linewidth": 1}

Styles = Mapping[str, dict[str, Any]]
"""The line style of each method."""


def assign_styles(summary: DatasetSummary) -> Styles:
    """Return a line style for each method of `summary`, with the reference method first."""
    styles: dict[str, dict[str, Any]] = {
        REFERENCE_METHOD: {"color": "#d55e00", "marker": "o", "linewidth": 2.2, "zorder": 3}
    }
    for group in summary.groups:
        index = len(styles) - 1
        color, marker = _COLORS[index % len(_COLORS)], _MARKERS[index % len(_MARKERS)]
        style = {"color": color, "marker": marker, "markersize": 5, "linewidth": 1.2}
        styles.setdefault(group.method, _FULL_CONTEXT_STYLE if group.is_full_context else style)
    return styles


def build_charts(summary: DatasetSummary, styles: Styles) -> Iterator[tuple[str, Figure]]:
    """Yield the caption and figure of each chart for which `summary` has data."""
    for title, metric in list_ranked_metrics(summary).items():
        if figure := plot_by_tokens(summary, metric, title, styles):
            yield f"{title} by context size", figure
        if len(summary.depths) > 1:
            yield f"{title} by needle depth", _plot_by_depth(summary, metric, title, styles)


def render_svg(figure: Figure, salt: str) -> str:
    """Render `figure` as an inline `<svg>` element.

    `salt` must differ between the charts of a page, so that their clip path IDs do not collide.
    """
    buffer = io.StringIO()
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": salt}):
        metadata = dict.fromkeys(("Creator", "Date", "Format", "Type"))
        figure.savefig(buffer, format="svg", metadata=metadata)
    svg = buffer.getvalue()
    return svg[svg.index("<svg") :]


def plot_by_tokens(
    summary: DatasetSummary, metric: Metric, y_label: str, styles: Styles
) -> Figure | None:
    """Plot `metric` against the mean context size, with a line through each method's budgets.

    The full context is a horizontal line, so that its size does not determine the x range.

    Returns:
        None if no method other than the full context has a value for `metric`.
    """
    points = [
        (group, max(1.0, tokens), estimate)
        for group in summary.groups
        if (estimate := group.estimate_metric(metric))
        and (tokens := group.compute_mean(ANSWERABLE_CONTEXT_TOKENS)) is not None
    ]
    token_counts = [tokens for group, tokens, _ in points if not group.is_full_context]
    if not token_counts:
        return None
    figure = Figure(layout="constrained")
    axes = figure.subplots()
    for method, style in styles.items():
        series = [point for point in points if point[0].method == method]
        _plot_series(axes, [(x, y) for group, x, y in series if group.budget], method, style)
        for group, x, y in series:
            if group.is_full_context:
                axes.axhline(y.mean, label=f"{method}, {x:,.0f} tokens", **style)
            elif group.budget is None:
                _plot_series(axes, [(x, y)], method, style | {"markerfacecolor": "white"})
    low, high = min(token_counts), max(token_counts)
    margin = max(1.15, (5 * low / high) ** 0.5)  # A range of 5 to 1 contains at least two ticks.
    axes.set(xscale="log", xlim=(low / margin, high * margin))
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if high / low < 30 else (1,)))
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    axes.xaxis.set_minor_locator(NullLocator())
    axes.set_xlabel("Mean context tokens (log scale)")
    _format_figure(figure, [axes], y_label)
    return figure


def _plot_by_depth(summary: DatasetSummary, metric: Metric, y_label: str, styles: Styles) -> Figure:
    """Plot one panel per budget, so that methods are compared at equal budgets."""
    groups = [group for group in summary.groups if group.compute_mean(metric) is not None]
    budgets = DatasetSummary(summary.dataset, groups).budgets
    figure = Figure(layout="constrained")
    panels = list(figure.subplots(len(budgets), squeeze=False, sharey=True)[:, 0])
    for axes, budget in zip(panels, budgets, strict=True):
        budget_groups = [group for group in groups if group.budget == budget]
        for index, group in enumerate(budget_groups):
            # Methods often tie, so offset x slightly to keep their markers from overlapping.
            x_offset = 0.012 * (index - (len(budget_groups) - 1) / 2)
            points = [
                (depth + x_offset, estimate)
                for depth in summary.depths
                if (estimate := group.filter_by_depth(depth).estimate_metric(metric))
            ]
            _plot_series(axes, points, group.method, styles[group.method])
        axes.set_title(format_budget(budget), loc="left", size=10)
        axes.set_xlim(-0.08, 1.08)
    panels[-1].set_xlabel("Needle depth (0: start, 1: end)")
    _format_figure(figure, panels, y_label)
    return figure


def _plot_series(
    axes: Axes, points: Sequence[tuple[float, Estimate]], label: str, style: dict[str, Any]
) -> None:
    """Plot the means as a line and the confidence intervals as error bars."""
    if not points:
        return
    axes.plot([x for x, _ in points], [y.mean for _, y in points], label=label, **style)
    for x, estimate in points:
        if estimate.interval:
            axes.vlines(x, *estimate.interval, color=style["color"], alpha=0.4, linewidth=1)


def _format_figure(figure: Figure, panels: Sequence[Axes], y_label: str) -> None:
    """Format each y axis as a percentage, add a shared legend below, and size `figure`."""
    lines: dict[str, Any] = {}
    for axes in panels:
        axes.set_ylim(max(-0.03, min(0.75, axes.get_ylim()[0])), 1.03)
        axes.set_ylabel(y_label)
        axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
        axes.grid(alpha=0.25)
        axes.spines[["top", "right"]].set_visible(False)
        for line in axes.lines:
            lines.setdefault(textwrap.fill(str(line.get_label()), _LEGEND_LINE_CHARS), line)
    legend = figure.legend(
        lines.values(), lines, loc="outside lower left", frameon=False, labelspacing=0.3
    )
    for text in legend.get_texts():
        text.set_parse_math(False)  # A method name may contain dollar signs.
    legend_height = _LEGEND_LINE_INCHES * sum(len(label.splitlines()) for label in lines)
    figure.set_size_inches(_WIDTH_INCHES, _PANEL_HEIGHT_INCHES * len(panels) + 0.3 + legend_height)

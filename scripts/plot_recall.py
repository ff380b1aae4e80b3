"""Save the HTML report's recall chart, from the records of `gatekeeper eval`, for the README.

python scripts/plot_recall.py OUT/records.json docs/recall.png
"""

import argparse
import sys
from pathlib import Path

import orjson

from gatekeeper.evaluation.charts import assign_styles, plot_by_tokens
from gatekeeper.evaluation.metrics import RECALL
from gatekeeper.evaluation.records import Record
from gatekeeper.evaluation.summary import pool_records


def plot_recall(records_path: Path, chart_path: Path) -> None:
    """Save recall against context tokens, over all questions in `records_path`, to `chart_path`."""
    rows = orjson.loads(records_path.read_bytes())["records"]
    summary = pool_records(Record(**row) for row in rows)
    figure = plot_by_tokens(summary, RECALL, "Evidence recall", assign_styles(summary))
    if figure is None:
        sys.exit(f"{records_path} has no recall to plot.")
    figure.set_size_inches(6.5, figure.get_figheight() + 0.4)
    figure.savefig(chart_path, dpi=130)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("records", type=Path)
    parser.add_argument("chart", type=Path)
    options = parser.parse_args()
    plot_recall(options.records, options.chart)

"""Measure the time of indexing, against sentence-transformers, and the size of a log's index."""

import shutil
from random import Random

from speed.common import (
    GENERATED_SET,
    MAIN_SET,
    BenchmarkConfig,
    Table,
    format_duration,
    run_cli,
    time_call,
)
from speed.growth import generate_log

from gatekeeper import Document, Gatekeeper, Settings
from gatekeeper.readers.files import chunk_file
from gatekeeper.storage.embedders import build_search_text

_LOG_LINE_COUNT = 15_000


def measure_indexing(config: BenchmarkConfig) -> Table:
    """Tabulate the time to index two sets of `config`, and to reindex them without changes."""
    if config.include_stock:
        from sentence_transformers import SentenceTransformer

        baseline = SentenceTransformer(Settings.embedder, device="cpu")
        baseline.encode(["Is it warm?"] * 32)
    Gatekeeper(config.work_directory / "warm").add(Document("warm", f"Is it warm? {id(config)}"))
    index = config.work_directory / "fresh"
    table = [["Set", "Interface", "Indexing", "Stock", "Times faster", "Again", "Times faster"]]
    for set_name in config.set_names or (MAIN_SET, GENERATED_SET):
        directory = config.write_set_files(set_name)
        chunks = [
            chunk for path in directory.rglob("*.md") for chunk in chunk_file(path, Settings(), [])
        ]
        texts = [build_search_text(chunk) for chunk in chunks]
        baseline_seconds = time_call(baseline.encode, texts) if config.include_stock else 0
        for interface, add_files in [
            ("Python", lambda path: Gatekeeper(index).add(path)),
            ("Command", lambda path: run_cli("index", path, "--index", index)),
        ]:
            shutil.rmtree(index, ignore_errors=True)
            first_seconds, repeat_seconds = (time_call(add_files, directory) for _ in range(2))
            assert Gatekeeper(index).status().chunks == len(chunks)
            table.append(
                [
                    f"{set_name}, {len(chunks):,} chunks",
                    interface,
                    format_duration(first_seconds),
                    format_duration(baseline_seconds) if baseline_seconds else "",
                    f"{baseline_seconds / first_seconds:.1f}" if baseline_seconds else "",
                    format_duration(repeat_seconds),
                    f"{first_seconds / repeat_seconds:.0f}",
                ]
            )
    return table


def measure_log_index_size(config: BenchmarkConfig) -> Table:
    """Tabulate the index size of a generated log, and of each log in `config.data_directory`."""
    generated_path = config.work_directory / "generated.log"
    generated_path.write_text(generate_log(Random(config.seed), _LOG_LINE_COUNT))
    index, table = config.work_directory / "fresh", [["Log", "Log, kB", "Index, kB", "Ratio"]]
    for path in (generated_path, *sorted(config.data_directory.rglob("*.log"))):
        shutil.rmtree(index, ignore_errors=True)
        run_cli("index", path, "--index", index)
        sizes = path.stat().st_size, sum(file.stat().st_size for file in index.rglob("*"))
        cells = [f"{size / 1000:,.0f}" for size in sizes]
        table.append([path.name, *cells, f"{sizes[1] / sizes[0]:.1f}"])
    return table

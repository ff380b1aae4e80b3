"""Time each feature through Python, the command line and HTTP, against baselines.

    python scripts/benchmark.py DATA WORK [--only gate,server] [--checkout PATH] [--indexes PATH]

DATA contains the question sets, directly or in `qa`. The set `generated-N` has N generated pages.
Result caches are off except in `repeat`. Results are saved in WORK, so an interrupted run resumes.
"""

import argparse
import os
import platform
import secrets
from functools import partial
from pathlib import Path

from speed import first_answer, gate, growth, indexing, interfaces, load, processes, scorer
from speed.common import BenchmarkConfig

from gatekeeper.inference.runtime import count_cpu_cores

SECTIONS = {
    "gate": gate.measure_gate,
    "first-answer": first_answer.measure_first_answer,
    "processes": processes.measure_processes,
    "server": load.measure_server,
    "size": indexing.measure_log_index_size,
    "indexing": indexing.measure_indexing,
    "repeat": gate.measure_context_cache,
    "interfaces": interfaces.measure_interfaces,
    "growth": lambda config: growth.measure_growth(config.work_directory),
    "scorer": scorer.measure_scorer,
}
_CPU_FLAGS = ("avx2", "avx512f", "avx_vnni", "avx512_vnni", "avx512_bf16", "amx_int8", "asimddp")


def describe_cpu() -> str:
    """Return the architecture, the core count and, on Linux, the extensions in `_CPU_FLAGS`."""
    path = Path("/proc/cpuinfo")
    words = path.read_text().split() if path.exists() else []
    flags = [flag for flag in _CPU_FLAGS if flag in words]
    return ", ".join([platform.machine(), f"{count_cpu_cores()} cores", *flags])


def parse_options() -> argparse.Namespace:
    """Parse the command line."""
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add_argument, split_list = parser.add_argument, partial(str.split, sep=",")
    add_argument("data", type=Path)
    add_argument("work", type=Path)
    add_argument("--only", type=split_list, default=list(SECTIONS), help=",".join(SECTIONS))
    add_argument("--sets", type=split_list, help="replaces each section's question sets")
    add_argument("--questions", type=int, default=24, help="questions per set in `gate`")
    add_argument("--seed", type=int, help="default: random, and saved in WORK")
    add_argument("--stock", action="store_true", help="also time sentence-transformers")
    add_argument("--remeasure", action="store_true", help="discard the sections' saved results")
    add_argument(
        "--checkout",
        type=Path,
        action="append",
        default=[],
        help="another source tree to compare in `processes` and `server`; repeatable",
    )
    add_argument("--indexes", type=Path, help="has prebuilt indexes, named SET or PREFIX-CORPUS")
    add_argument("--scorer-url", help="the model server that `scorer` needs")
    return parser.parse_args()


def main() -> None:
    """Run the selected sections, and print their tables as Markdown."""
    options = parse_options()
    # An API key or a config file could send requests to a paid model.
    for name in [name for name in os.environ if name.startswith(("OPENAI_", "GATEKEEPER_"))]:
        del os.environ[name]
    # Without cached bytecode, each process would compile its imports.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    os.environ |= {"GATEKEEPER_CONFIG": os.devnull, "GATEKEEPER_CACHE_SECONDS": "0"}
    options.work.mkdir(parents=True, exist_ok=True)
    if not (seed_path := options.work / "seed").exists():
        seed_path.write_text(str(secrets.randbelow(10**6)))
    config = BenchmarkConfig(
        data_directory=options.data.resolve(),
        work_directory=options.work.resolve(),
        seed=int(seed_path.read_text()) if options.seed is None else options.seed,
        set_names=options.sets,
        question_count=options.questions,
        include_stock=options.stock,
        checkouts=[path.resolve() for path in options.checkout],
        index_directory=options.indexes,
        scorer_url=options.scorer_url,
    )
    print(f"CPU: {describe_cpu()}. Seed: {config.seed}.\n", flush=True)
    for name in options.only:
        if name == "scorer" and not options.scorer_url:
            continue
        if options.remeasure:
            config.delete_results(name)
        key = "-".join([name, "table", *(options.sets or [])])
        header, *rows = config.load_or_measure(key, partial(SECTIONS[name], config))
        lines = (f"| {' | '.join(row)} |\n" for row in (header, ["---"] * len(header), *rows))
        print(f"## {name}\n\n{''.join(lines)}", flush=True)


if __name__ == "__main__":
    main()

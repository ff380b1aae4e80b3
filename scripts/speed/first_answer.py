"""Time the first answer from files that are not indexed, against indexing them fully first."""

import shutil
from functools import partial

from speed.common import (
    GENERATED_SET,
    MAIN_SET,
    BenchmarkConfig,
    Table,
    format_duration,
    run_cli,
    time_call,
)

_RUSSIAN_QUESTION = "Как изменить настройки сети и кто отвечает за безопасность?"


def measure_first_answer(config: BenchmarkConfig) -> Table:
    """Tabulate the time of the first `gatekeeper ask` on each English set of `config`.

    The Russian question is the first in its language on a complete English index. Its baseline
    indexes the files with the multilingual embedder.
    """
    table = [["Set", "Question", "Full index", "First answer", "Times sooner"]]
    for set_name in config.set_names or (GENERATED_SET, MAIN_SET):
        measure = partial(_measure_set, config, set_name)
        times = config.load_or_measure(f"first-answer-{set_name}", measure)
        for language, (full_seconds, first_seconds) in times.items():
            durations = map(format_duration, (full_seconds, first_seconds))
            table.append([set_name, language, *durations, f"{full_seconds / first_seconds:.1f}"])
    return table


def _measure_set(config: BenchmarkConfig, set_name: str) -> dict[str, tuple[float, float]]:
    """Return the seconds of a full index and of the first answer, by the question's language."""
    question = config.load_question_set(set_name).questions[0].question
    directory, index = config.write_set_files(set_name), config.work_directory / "fresh"

    def time_new_index(*arguments: object) -> float:
        shutil.rmtree(index, ignore_errors=True)
        return time_call(run_cli, *arguments, directory, "--index", index)

    english_seconds = time_new_index("ask", question)
    english_index_seconds = time_new_index("index")
    russian_seconds = time_call(run_cli, "ask", _RUSSIAN_QUESTION, "--index", index)
    return {
        "English": (english_index_seconds, english_seconds),
        "Russian": (time_new_index("index", "--language", "multilingual"), russian_seconds),
    }

"""Measure the CPU time and memory of the readers and `compress` at 1× and 10× a typical input.

python scripts/speed/growth.py WORK [NAME]

Each measurement runs in a new process, after a small input has loaded the libraries and models.
Memory is read from /proc, so this needs Linux with glibc.
"""

import csv
import ctypes
import json
import random
import re
import subprocess
import sys
from collections import deque
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from time import process_time
from typing import Any
from zipfile import ZIP_DEFLATED, ZipFile

Messages = list[dict[str, Any]]

SCALES = (0.1, 1, 10)
"""The relative sizes of the warm-up input, the typical input and the large input."""
QUESTION = "Which firmware did the Lisbon router get after the outage?"
WORDS = {
    "en": "the a of to in and after before with router firmware customer invoice Lisbon Maria "
    "outage replaced reported never support contract shipment delayed approved network team",
    "ru": "и в на после до с маршрутизатор прошивка клиент счёт Москва Мария сбой заменил "
    "сообщил не поддержка договор поставка задержана утверждён сеть команда",
    "zh": "的 在 和 之后 之前 路由器 固件 客户 发票 北京 故障 更换 报告 没有 支持 合同 货物 网络",
}


def generate_sentence(rng: random.Random, language: str = "en") -> str:
    """Return a sentence of random words in `language`."""
    words = rng.choices(WORDS[language].split(), k=rng.randint(8, 22))
    if rng.random() < 0.3:
        words.insert(4, str(rng.randrange(10_000)))
    text = "".join(words) + "。" if language == "zh" else " ".join(words) + "."
    return text[0].upper() + text[1:]


def generate_paragraphs(rng: random.Random, count: int, language: str = "en") -> list[str]:
    """Return `count` paragraphs of five sentences in `language`."""
    separator = "" if language == "zh" else " "
    return [
        separator.join(generate_sentence(rng, language) for _ in range(5)) for _ in range(count)
    ]


def generate_prose(
    rng: random.Random, count: int, language: str = "en", separator: str = "\n\n"
) -> str:
    """Return `count` paragraphs in `language`, joined by `separator`."""
    return separator.join(generate_paragraphs(rng, count, language))


def generate_records(rng: random.Random, count: int) -> list[dict[str, Any]]:
    """Return `count` order records."""
    return [
        {
            "order_id": f"A{rng.randrange(10**7):07}",
            "status": rng.choices(["shipped", "open", "failed"], [80, 19, 1])[0],
            "city": rng.choice(["Lisbon", "Oslo", "Kyoto", "Lima"]),
            "total": rng.randrange(100_000) / 100,
            "placed": f"2024-{rng.randint(1, 12):02}-{rng.randint(1, 28):02}",
            "items": rng.randint(1, 9),
        }
        for _ in range(count)
    ]


def generate_rows(rng: random.Random, count: int) -> list[list[Any]]:
    """Return a header row and `count` rows of orders."""
    records = generate_records(rng, count)
    return [list(records[0]), *(list(record.values()) for record in records)]


def generate_log(rng: random.Random, count: int) -> str:
    """Return `count` log lines."""
    return "".join(
        f"2024-03-01 {n // 3600 % 24:02}:{n // 60 % 60:02}:{n % 60:02} "
        f"{rng.choices(['INFO', 'ERROR'], [99, 1])[0]} worker-{rng.randrange(8)} served "
        f"10.0.{rng.randrange(256)}.{rng.randrange(256)} in {rng.randrange(900)} ms\n"
        for n in range(count)
    )


def generate_sections(rng: random.Random, count: int, template: str) -> str:
    """Fill `template` `count` times with a number, two paragraphs and two sentences."""
    return "".join(
        template.format(
            n, *generate_paragraphs(rng, 2), generate_sentence(rng), generate_sentence(rng)
        )
        for n in range(count)
    )


MARKDOWN_TEMPLATE = (
    "## Part {0}\n\n{1}\n\n{2}\n\n- {3}\n- {4}\n\n| Part | Qty |\n|---|---|\n| Bolt | {0} |\n\n"
)
HTML_TEMPLATE = (
    "<h2>Part {0}</h2><p>{1}</p><div><p><b>Note:</b> {2}</p></div><ul><li>{3}<li>{4}</ul>"
    "<table><tr><th>Part<th>Qty<tr><td>Bolt<td>{0}</table>\n"
)
DOCX_PARAGRAPH = "<p><pPr>%s</pPr><r><t>%s</t></r></p>"
DOCX_CELL = f"<tc>{DOCX_PARAGRAPH % ('', '%s')}</tc>"
DOCX_TEMPLATE = (
    DOCX_PARAGRAPH % ("<outlineLvl w:val='1'/>", "Part {0}")
    + "".join(DOCX_PARAGRAPH % ("", f"{{{n}}}") for n in range(1, 5))
    + f"<tbl>{f'<tr>{DOCX_CELL * 2}</tr>' * 2}</tbl>" % ("Part", "Qty", "Bolt", "{0}")
)


def write_csv(path: Path, rng: random.Random, count: int) -> None:
    """Write `count` rows to `path` as CSV."""
    with path.open("w", newline="") as file:
        csv.writer(file).writerows(generate_rows(rng, count))


def write_docx(path: Path, rng: random.Random, count: int) -> None:
    """Write `count` sections to `path` as a minimal DOCX file."""
    namespace = "http://schemas.openxmlformats.org/wordprocessingml/2006/main"
    relationship = '<Relationship Type="/officeDocument" Target="word/document.xml"/>'
    body = f"<body>{generate_sections(rng, count, DOCX_TEMPLATE)}</body>"
    with ZipFile(path, "w", ZIP_DEFLATED) as archive:
        archive.writestr("_rels/.rels", f"<Relationships>{relationship}</Relationships>")
        archive.writestr(
            "word/document.xml",
            f'<document xmlns="{namespace}" xmlns:w="{namespace}">{body}</document>',
        )


def write_xlsx(path: Path, rng: random.Random, count: int) -> None:
    """Write `count` rows to `path` as an XLSX workbook."""
    from openpyxl import Workbook

    workbook = Workbook(write_only=True)
    sheet = workbook.create_sheet("Orders")
    for row in generate_rows(rng, count):
        sheet.append(row)
    workbook.save(path)


def write_pdf(path: Path, rng: random.Random, count: int) -> None:
    """Write `count` paragraphs to `path` as a PDF."""
    from reportlab.platypus import Paragraph, SimpleDocTemplate, Spacer

    flowables = [
        flowable
        for text in generate_paragraphs(rng, count)
        for flowable in (Paragraph(text), Spacer(0, 12))
    ]
    SimpleDocTemplate(str(path)).build(flowables)


def generate_chat(rng: random.Random, count: int) -> Messages:
    """Return `count` pairs of a user message and an assistant message."""
    return [
        message
        for reply in generate_paragraphs(rng, count)
        for message in (
            {"role": "user", "content": generate_sentence(rng)},
            {"role": "assistant", "content": reply},
        )
    ]


def build_tool_turn(number: int, result: str) -> Messages:
    """Return the messages of turn `number`, whose tool call returns `result`."""
    function = {"name": "look_up", "arguments": json.dumps({"page": number})}
    call = {"id": f"call{number}", "type": "function", "function": function}
    return [
        {"role": "user", "content": f"Look up page {number}."},
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": call["id"], "content": result},
        {"role": "assistant", "content": f"I have read page {number}."},
    ]


def generate_agent_run(rng: random.Random, count: int) -> Messages:
    """Return `count` turns that each have a JSON tool result."""
    return [
        message
        for n in range(count)
        for message in build_tool_turn(n, json.dumps(generate_records(rng, 8)))
    ]


def make_text_writer(
    generate: Callable[[random.Random, int], str],
) -> Callable[[Path, random.Random, int], object]:
    """Return a file writer for the text that `generate` returns."""
    return lambda path, rng, count: path.write_text(generate(rng, count), encoding="utf-8")


def make_chat_writer(generate: Callable[[random.Random, int], Messages]) -> Callable[..., object]:
    """Return a file writer for the messages that `generate` returns, followed by `QUESTION`."""
    question = {"role": "user", "content": QUESTION}
    return make_text_writer(lambda rng, count: json.dumps([*generate(rng, count), question]))


# Each case is (file suffix, typical count of paragraphs, rows or turns, file writer).
READER_CASES = {
    "English prose": ("txt", 400, make_text_writer(generate_prose)),
    "Russian prose": ("txt", 200, make_text_writer(partial(generate_prose, language="ru"))),
    "Chinese prose": ("txt", 400, make_text_writer(partial(generate_prose, language="zh"))),
    "log": ("log", 3000, make_text_writer(generate_log)),
    "Markdown": (
        "md",
        150,
        make_text_writer(partial(generate_sections, template=MARKDOWN_TEMPLATE)),
    ),
    "one line": ("txt", 400, make_text_writer(partial(generate_prose, separator=" "))),
    "CSV": ("csv", 3000, write_csv),
    "JSON": (
        "json",
        1500,
        make_text_writer(lambda rng, n: json.dumps(generate_records(rng, n), indent=2)),
    ),
    "JSONL": (
        "jsonl",
        1500,
        make_text_writer(lambda rng, n: "\n".join(map(json.dumps, generate_records(rng, n)))),
    ),
    "HTML": ("html", 150, make_text_writer(partial(generate_sections, template=HTML_TEMPLATE))),
    "DOCX": ("docx", 150, write_docx),
    "XLSX": ("xlsx", 1000, write_xlsx),
    "PDF": ("pdf", 100, write_pdf),
}
COMPRESSION_CASES = {
    "chat": ("json", 60, make_chat_writer(generate_chat)),
    "agent run": ("json", 20, make_chat_writer(generate_agent_run)),
    "JSON result": (
        "json",
        300,
        make_chat_writer(
            lambda rng, n: build_tool_turn(0, json.dumps(generate_records(rng, n), indent=2))
        ),
    ),
    "log": ("json", 400, make_chat_writer(lambda rng, n: build_tool_turn(0, generate_log(rng, n)))),
    "text": ("json", 80, make_text_writer(lambda rng, n: json.dumps(generate_prose(rng, n)))),
}
COMPRESSION_MODES = {"lossless": {"max_level": 1}, "default": {}, "budget": {"budget": 1000}}


def measure_growth(work_directory: Path, name_filter: str = "") -> list[list[str]]:
    """Tabulate the CPU time and memory of each case at both input sizes.

    Args:
        work_directory: Receives the generated input files.
        name_filter: Only cases whose name contains this text are measured.

    Returns:
        The table's rows, starting with the header.
    """
    table = [["Work", "kB", "CPU s", "MB", "10× kB", "10× CPU s", "10× MB", "CPU ×", "MB ×"]]
    for name, mode, files in _generate_cases(work_directory, name_filter):
        warm_up_path, *inputs = files
        (cpu_time, memory), (large_cpu_time, large_memory) = measurements = [
            _measure_in_subprocess(mode, warm_up_path, path) for path in inputs
        ]
        row = [name]
        for path, (seconds, megabytes) in zip(inputs, measurements, strict=True):
            row += [f"{path.stat().st_size / 1000:,.0f}", f"{seconds:.3f}", f"{megabytes:.1f}"]
        # Below 1 MB, the measurement reflects the allocator rather than the input.
        memory_ratio = f"{large_memory / memory:.1f}" if memory >= 1 else "-"
        table.append([*row, f"{large_cpu_time / cpu_time:.1f}", memory_ratio])
    return table


def _generate_cases(
    work_directory: Path, name_filter: str
) -> Iterator[tuple[str, str, list[Path]]]:
    """Write each case's input at every scale, and yield its name, mode and paths."""
    for modes, inputs in ((["read"], READER_CASES), (list(COMPRESSION_MODES), COMPRESSION_CASES)):
        directory = work_directory / "growth" / modes[0]
        directory.mkdir(parents=True, exist_ok=True)
        for name, (suffix, count, write_file) in inputs.items():
            names = {
                mode: f"read {name}" if mode == "read" else f"compress {name}, {mode}"
                for mode in modes
            }
            if selected_modes := [mode for mode in modes if name_filter in names[mode]]:
                files = [directory / f"{name}-{scale}.{suffix}" for scale in SCALES]
                for scale, path in zip(SCALES, files, strict=True):
                    write_file(path, random.Random(scale), round(count * scale))
                yield from ((names[mode], mode, files) for mode in selected_modes)


def _measure_in_subprocess(mode: str, warm_up_path: Path, path: Path) -> list[float]:
    """Return the CPU seconds and the peak memory increase in MB for the input at `path`."""
    command = [sys.executable, __file__, "--one", mode, str(warm_up_path), str(path)]
    return [float(value) for value in subprocess.check_output(command).split()]


def _build_workload(mode: str, path: Path) -> Callable[[], object]:
    from gatekeeper.settings import Settings

    settings = Settings(cache_seconds=0, compress_floor=0)
    if mode == "read":
        from gatekeeper.readers.files import chunk_file

        return lambda: deque(chunk_file(path, settings, []), maxlen=0)
    from gatekeeper import compress

    prompt = json.loads(path.read_bytes())
    query = QUESTION if isinstance(prompt, str) else None
    return partial(compress, prompt, query, settings=settings, **COMPRESSION_MODES[mode])


def _read_peak_megabytes() -> float:
    return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) * 1.024e-3


def _print_measurement(mode: str, warm_up_path: str, path: str) -> None:
    _build_workload(mode, Path(warm_up_path))()
    workload = _build_workload(mode, Path(path))
    # Release the memory that the warm-up freed, since reusing it would not raise the peak.
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # Reset the peak resident set size.
    initial_memory, start_time = _read_peak_megabytes(), process_time()
    workload()
    print(process_time() - start_time, _read_peak_megabytes() - initial_memory)


if __name__ == "__main__":
    if sys.argv[1] == "--one":
        _print_measurement(*sys.argv[2:])
    else:
        for line in measure_growth(Path(sys.argv[1]), *sys.argv[2:]):
            print(f"| {' | '.join(line)} |")

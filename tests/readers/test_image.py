"""Tests of OCR on image files, with the real engine."""

import random
import re

import numpy as np
import pytest
from matplotlib import get_data_path
from PIL import ExifTags, Image, ImageDraw, ImageFont

from gatekeeper.errors import InputError
from gatekeeper.readers.formats import ParseContext
from gatekeeper.readers.formats.ocr import image
from gatekeeper.readers.formats.ocr import recognition as ocr
from gatekeeper.readers.formats.ocr.engine import Segment
from gatekeeper.readers.formats.ocr.layout import build_lines

from support.readers import get_texts, read_blocks

SENTENCE = "The lift was tested on 17 May."


def draw_page(*rows, font_name="DejaVuSans"):
    """Return a page with one line per row. Tabs separate the cells of a row."""
    font = ImageFont.truetype(f"{get_data_path()}/fonts/ttf/{font_name}.ttf", 20)
    page = Image.new("L", (520, 40 + 30 * len(rows)), "white")
    for row_index, row in enumerate(rows):
        for column_index, text in enumerate(row.split("\t")):
            position = (20 + 170 * column_index, 20 + 30 * row_index)
            ImageDraw.Draw(page).text(position, text, "black", font)
    return page


def read_page(path, page, **save_options):
    page.save(path, **save_options)
    return read_blocks(path)


@pytest.mark.parametrize("angle", [0, 90, 180, 270, 3])
def test_image_rotated_paragraph_is_read_in_order(tmp_path, angle):
    page = draw_page("The lift was tested on 17 May and the next", "test is due within 12 months.")
    page = page.rotate(angle, Image.Resampling.BICUBIC, expand=True, fillcolor="white")
    [block] = read_page(tmp_path / "a.png", page)
    assert block.text == "The lift was tested on 17 May and the next test is due within 12 months."
    assert block.location == "image (OCR)"


def test_image_exif_orientation_is_applied(tmp_path):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 2
    page = draw_page(SENTENCE).transpose(Image.Transpose.FLIP_LEFT_RIGHT)
    assert get_texts(read_page(tmp_path / "a.jpg", page, exif=exif)) == [SENTENCE]


def test_image_transparent_or_16_bit_is_read(tmp_path):
    page = draw_page(SENTENCE)
    transparent = Image.merge("LA", (Image.new("L", page.size), page.point(lambda v: 255 - v)))
    deep = Image.fromarray(np.asarray(page).astype(np.uint16) * 200 + 5000)
    for variant in (transparent, deep):
        assert get_texts(read_page(tmp_path / "a.png", variant)) == [SENTENCE]


def test_image_multipage_tiff_is_cited_by_page(tmp_path):
    pages = [Image.new("L", (300, 300), "white"), draw_page("Total 45 kg")]
    blocks = read_page(tmp_path / "a.tif", draw_page(SENTENCE), save_all=True, append_images=pages)
    assert [(block.location, block.text) for block in blocks] == [
        ("page 1 (OCR)", SENTENCE),
        ("page 3 (OCR)", "Total 45 kg"),
    ]


@pytest.mark.parametrize("seed", range(2))
def test_image_generated_table_keeps_numbers_in_their_rows(tmp_path, seed):
    generator = random.Random(seed)
    rows = [
        [name, str(generator.randrange(1000)), f"{generator.uniform(-999, 9999):,.2f}"]
        for name in ("Bolts", "Nuts", "Washers")
    ]
    page = draw_page("Item\tCount\tBalance", *map("\t".join, rows))
    blocks = read_page(tmp_path / "a.png", page)
    assert [re.findall(r"[^| ]+", text) for text in get_texts(blocks)[1:]] == rows


@pytest.mark.parametrize("font_name", ["DejaVuSans", "DejaVuSerif"])
@pytest.mark.parametrize(
    "text",
    [
        "Оплата в течение 30 дней после поставки.",
        "Η πληρωμή γίνεται σε 30 ημέρες.",
        "Tiền thuê phải được trả trước ngày 30.",
    ],
)
def test_ocr_unsupported_script_is_reported_and_not_indexed(text, font_name):
    context = ParseContext(10**8)
    assert ocr.read_image_blocks(draw_page(text, font_name=font_name), "page 2", context) == []
    [problem] = context.problems
    assert problem.startswith("page 2 has text that OCR cannot read")


def test_ocr_one_illegible_line_is_marked_and_reported():
    context = ParseContext(10**8)
    page = draw_page(SENTENCE, "Подпись лица", "The next test is due within a year.")
    assert "[illegible]" in " ".join(get_texts(ocr.read_image_blocks(page, "page 1", context)))
    assert len(context.problems) == 1


def test_layout_text_columns_follow_each_other():
    texts = [f"wrapped line of running prose {index}" for index in range(8)]
    segments = [
        Segment(text, 420 * (index // 4), 420 * (index // 4) + 400, 50 + 25 * (index % 4), 20)
        for index, text in enumerate(texts)
    ]
    lines = build_lines([Segment("Title", 300, 500, 10, 20), *segments])
    assert [line.text for line in lines] == ["Title", *texts]


@pytest.mark.parametrize("size", [(1, 1), (3000, 1), (300, 300)])
def test_image_without_text_has_no_blocks_or_problems(tmp_path, size):
    assert read_page(tmp_path / "a.png", Image.radial_gradient("L").resize(size)) == []


@pytest.mark.parametrize("side", [10_000, 14_000])
def test_image_over_pixel_limit_is_refused(tmp_path, side):
    with pytest.raises(InputError, match="80,000,000 pixels"):
        read_page(tmp_path / "a.tif", Image.new("1", (side, side)), compression="packbits")


def test_image_without_extra_gives_install_command(tmp_path, monkeypatch):
    monkeypatch.setattr(ocr, "is_available", lambda: False)
    with pytest.raises(InputError, match=re.escape("semantic-gatekeeper[ocr]")):
        read_page(tmp_path / "a.png", draw_page(SENTENCE))
    assert "semantic-gatekeeper[ocr]" in image.get_skip_reason(tmp_path / "a.png")


@pytest.mark.parametrize(
    ("side", "color", "expected"),
    [(64, "white", "icon or photo"), (600, "green", "icon or photo"), (600, "white", None)],
)
def test_skip_reason_icons_and_scene_photos_are_skipped(tmp_path, side, color, expected):
    exif = Image.Exif()
    exif[ExifTags.IFD.Exif] = {ExifTags.Base.ExposureTime: 0.01}
    Image.new("RGB", (side, side), color).save(tmp_path / "a.jpg", exif=exif)
    assert image.get_skip_reason(tmp_path / "a.jpg") == expected


@pytest.mark.parametrize("font_name", ["DejaVuSans", "DejaVuSerif"])
def test_image_superscript_is_not_joined_to_number(tmp_path, font_name):
    rows = ["The dose is 10⁶ cells in 25 ml.", "The fee is $500¹ for 106 days."]
    blocks = read_page(tmp_path / "a.png", draw_page(*rows, font_name=font_name))
    assert " ".join(get_texts(blocks)) == " ".join(rows)

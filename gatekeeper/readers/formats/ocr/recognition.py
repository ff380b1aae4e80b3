"""Read the text of scanned pages and images by OCR, with the `ocr` extra."""

from importlib.util import find_spec
from typing import TYPE_CHECKING

from gatekeeper.chunking.blocks import Block
from gatekeeper.errors import format_install_command
from gatekeeper.readers.formats import ParseContext

if TYPE_CHECKING:
    from PIL.Image import Image

INSTALL_COMMAND = format_install_command("ocr")
INSTALL_HINT = f"To read it by OCR, run: {INSTALL_COMMAND}"

# Beyond this share, the rest is probably a foreign script too, misread as similar Latin letters.
_MAX_ILLEGIBLE_SHARE = 0.3
_MIN_TEXT_ASPECT_RATIO = 3
_ILLEGIBLE_CAUSE = "it is blurred, handwritten, or not in Latin, Chinese or Japanese script"


def is_available() -> bool:
    """Return whether the `ocr` extra is installed."""
    return find_spec("rapidocr") is not None


def read_image_blocks(image: "Image", location: str, context: ParseContext) -> list[Block]:
    """Return the blocks of the text in `image`, which may be rotated. Requires `is_available()`.

    Args:
        image: A scanned page or a picture. One without text gives no blocks and no problem.
        location: For example "page 3". The blocks are located at "page 3 (OCR)".
        context: Its `problems` receives a message if text is illegible. Such text is replaced
            with `[illegible]`; if there is much of it, no blocks are returned.
    """
    from gatekeeper.readers.formats.ocr.engine import ILLEGIBLE, recognize_segments
    from gatekeeper.readers.formats.ocr.layout import build_lines
    from gatekeeper.readers.formats.page_layout.blocks import build_page_blocks

    segments = recognize_segments(image)
    illegible = [segment for segment in segments if segment.text == ILLEGIBLE]
    if len(illegible) == len(segments) and not any(
        segment.width > _MIN_TEXT_ASPECT_RATIO * segment.height for segment in segments
    ):
        return []  # logos and details of photos are detected as short text
    text_width = sum(segment.width for segment in segments if any(map(str.isalpha, segment.text)))
    if sum(segment.width for segment in illegible) > _MAX_ILLEGIBLE_SHARE * text_width:
        context.problems.append(f"{location} has text that OCR cannot read: {_ILLEGIBLE_CAUSE}")
        return []
    if illegible:
        context.problems.append(
            f"{location} has text that OCR cannot read, marked {ILLEGIBLE}: {_ILLEGIBLE_CAUSE}"
        )
    blocks = build_page_blocks([build_lines(segments)])
    return [block._replace(location=f"{location} (OCR)") for block in blocks]

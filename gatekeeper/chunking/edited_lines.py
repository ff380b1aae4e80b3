"""Mark the lines that a reader has edited, so that later character offsets stay correct."""


class EditedLine(str):
    """A line that differs from its source, such as one without its terminal color codes."""

    removed_chars: int
    """The length of the source line minus the length of this one."""


def mark_if_edited(line: str, new_text: str) -> str:
    """Return `line` if it equals `new_text`, or else `new_text` as an `EditedLine`."""
    if new_text == line:
        return line
    edited = EditedLine(new_text)
    edited.removed_chars = len(line) - len(new_text)
    if isinstance(line, EditedLine):
        edited.removed_chars += line.removed_chars
    return edited

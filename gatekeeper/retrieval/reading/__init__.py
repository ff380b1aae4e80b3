"""Read a section of an indexed document, or the text around a citation."""

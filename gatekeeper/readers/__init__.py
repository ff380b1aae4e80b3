"""Find files on disk and parse each supported format into blocks and chunks."""

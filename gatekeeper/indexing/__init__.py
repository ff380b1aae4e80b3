"""Keep an index in sync with its files and documents."""

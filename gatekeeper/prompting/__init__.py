"""The prompting stage: pack the selected evidence into a prompt and report what was omitted."""

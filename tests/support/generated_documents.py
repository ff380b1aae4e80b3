"""Generate Markdown with the features that make character offsets hard to keep."""

import random

_WORDS = ["valve", "pump", "café", "𝒳-ray", "🙂", "交换机", "pressure", "seal", "is", "the", "42"]


def generate_markdown(generator: random.Random, *, is_verbatim: bool = False) -> str:
    """Return a document. Unless `is_verbatim`, it may have parts that readers omit or edit."""

    def generate_sentence() -> str:
        return " ".join(generator.choices(_WORDS, k=generator.randint(3, 14))).capitalize() + "."

    def generate_lines(template: str) -> str:
        count = generator.randint(1, 12)
        return "\n".join(template.format(n, generate_sentence()) for n in range(count))

    generators = [
        lambda: f"{'#' * generator.randint(1, 3)} Part {generator.randrange(1000)}",
        lambda: "  ".join(generate_sentence() for _ in range(generator.randint(1, 9))),
        lambda: generate_lines("  - {1}  "),
        lambda: "| Id | Note |\n|---|---|\n" + generate_lines("| {0} | {1} |"),
        lambda: "```python\n" + generate_lines("    item_{0} = {{\n    }}") + "\n```",
        lambda: generate_lines("2026-03-04 09:00:{0:02} INFO {1}"),
        lambda: " ".join(generator.choices(_WORDS, k=300)),
        lambda: "The pump password: Xk29fjq81LmzP",
    ]
    if not is_verbatim:
        generators += [
            lambda: f"See ![seal](data:image/png;base64,{'iVBO' * 30}) for the pump.",
            lambda: "\x1b[31mThe valve failed.\x1b[0m\n\x1b[0m\nThe seal\x00held.",
            lambda: "*" * 450,
        ]
    blocks = [generator.choice(generators)() for _ in range(generator.randint(2, 14))]
    front_matter = generator.choice(["", "---\ntitle: Pumps 🙂\nyear: 2026\n---\n", "\n\n"])
    body = "".join(block + generator.choice(["\n", "\n\n", "\n \n\n"]) for block in blocks)
    return f"{front_matter}The pump has a valve.\n\n{body}The seal is last."

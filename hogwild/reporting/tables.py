"""Tables for the console and for Markdown. The first row is the header."""

import re


def plain_table(rows: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def markdown_text(value: object) -> str:
    """Markdown that shows exactly this text, on one line."""
    return re.sub(r"([\\`*\[\]<>|&#!~$]|(?<!\w)_|_(?!\w))", r"\\\1", " ".join(str(value).split()))


def markdown_table(header: list[str], rows: list[list[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(map(markdown_text, line))} |" for line in lines)

"""Tables for the console, Markdown, LaTeX and spreadsheets. In each, a user's text stays text."""

import csv
import io
import re
from collections.abc import Iterable
from typing import Any

LATEX = {character: "\\" + character for character in "&%$#_{}"} | {character: f"{{{character}}}" for character in "[*"}
LATEX |= {character: f"${character}$" for character in "<>|"}
LATEX |= {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "±": r"$\pm$"}


def plain_table(rows: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def markdown_text(value: object) -> str:
    """Markdown that shows exactly this text, on one line."""
    return re.sub(r"([\\`*\[\]<>|&#!~$]|(?<!\w)_|_(?!\w))", r"\\\1", " ".join(str(value).split()))


def markdown_table(header: list[str], rows: list[list[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(map(markdown_text, line))} |" for line in lines)


def latex_table(header: list[str], rows: list[list[str]]) -> str:
    escapes = str.maketrans(LATEX)
    first, *others = (
        " & ".join(" ".join(cell.split()).translate(escapes) for cell in row) + r" \\" for row in (header, *rows)
    )
    begin = "% This needs \\usepackage{booktabs}.", r"\begin{tabular}{l" + "c" * len(header[1:]) + "}"
    return "\n".join([*begin, r"\toprule", first, r"\midrule", *others, r"\bottomrule", r"\end{tabular}", ""])


def csv_table(header: list[str], rows: Iterable[Iterable[Any]]) -> str:
    def cell(value: Any) -> object:
        if isinstance(value, float):
            return f"{value:.10g}"
        return re.sub(r"^(?=\s*[=+\-@]|[\t\r])", "'", str(value))  # a spreadsheet would run it as a formula

    csv.writer(text := io.StringIO()).writerows([header, *(map(cell, row) for row in rows)])
    return text.getvalue()

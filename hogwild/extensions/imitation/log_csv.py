"""Reads a CSV log as spreadsheets and loggers write it. Python's csv module cuts it into cells."""

import array
import contextlib
import csv
import functools
import itertools
import json
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hogwild.errors import UsageError
from hogwild.extensions.imitation import Settings
from hogwild.extensions.imitation.log_columns import (
    Log,
    Signals,
    Spaces,
    assign_columns,
    check_size,
    known_names,
    plain_name,
    role_of,
)

SEPARATORS = "\t;|, "
SAMPLED_ROWS = 200
# By decimal mark. The other mark, a space or an apostrophe may group thousands.
NUMBERS = {
    mark: re.compile(
        rf"[-+\u2212]?(?:(?:[1-9]\d{{0,2}}(?:[{other}'\u2019\s]\d{{3}})+|\d+)(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][-+]?\d+)?"
    )
    for mark, other in (".,", ",.")
}
WORDS = {"true": "1", "false": "0", "yes": "1", "no": "0"}
GAP = re.compile(r"#[A-Z/0]+[!?]?|(?i:n/?a|[-+]?(nan|inf)|null|none)")
UNIT = re.compile(r"[(\[].*|.{0,4}")

Row = tuple[int, list[str]]
"""The line that an editor shows it on, and its cells."""


def _usual(cell: str) -> str:
    """A truth value as a digit, and an accountant's (1) or 1- as -1."""
    cell = unicodedata.normalize("NFKC", cell).strip()
    return WORDS.get(cell.lower()) or re.sub(r"^\((\d.*)\)$|^(\d.*)-$", r"-\1\2", cell)


def _is_number(cell: str) -> bool:
    return any(pattern.fullmatch(_usual(cell)) for pattern in NUMBERS.values())


def _is_value(cell: str) -> bool:
    """A number, or what stands where one is missing."""
    return _is_number(cell) or bool(GAP.fullmatch(cell.strip()))


def _is_comment(cells: list[str]) -> bool:
    """Or a code fence, or a row of totals. A spreadsheet's #N/A is none, and nor is an order's number."""
    first = cells[0].strip()
    if first.startswith("```") or first.lower().rstrip("s:") in ("total", "grand total", "sum"):
        return True
    return first[:1] == "#" and not (
        GAP.fullmatch(first) or (re.fullmatch(r"#\S+", first) and any(map(_is_value, cells)))
    )


def _filled(cells: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)


def _rows(path: Path, separator: str, strict: bool = True) -> Iterator[Row]:
    """Without the empty ones."""
    with path.open("rb") as start, path.open(encoding=json.detect_encoding(start.read(4)), errors="replace") as file:
        reader = csv.reader(file, delimiter=separator, skipinitialspace=True, strict=strict)
        line = 1
        try:
            for cells in reader:
                if "".join(cells).strip(" \t\x1a"):
                    yield line, cells
                line = reader.line_num + 1
        except csv.Error as error:
            raise UsageError(f"Row {line} of {path} has a stray quote, or is not text: {error}.") from None


class _Table(NamedTuple):
    separator: str
    header: list[str]
    sample: list[Row]
    """The first rows of values."""
    fit: tuple[bool, int]
    """Whether the header names several values in a row, and how many a row has."""


def _find_table(path: Path, separator: str, known: set[str]) -> _Table:
    """Titles may stand above the header, and a row of units below it."""
    rows: list[Row] = []
    with contextlib.suppress(UsageError):  # which the right separator will meet again
        rows.extend(itertools.islice(_rows(path, separator, strict=False), SAMPLED_ROWS))
    counts = [0 if _is_comment(cells) else sum(map(_is_value, cells)) for _, cells in rows]
    if not any(counts):
        return _Table(separator, [], [], (False, 0))
    usual = Counter(filter(None, counts)).most_common(1)[0][0]
    typical = rows[counts.index(usual)][1]
    first = next(i for i, count in enumerate(counts) if 2 * count > usual)

    def likeness(index: int) -> tuple[int, ...]:
        cells = rows[index][1]
        names = sum(name in known or bool(role_of(name)) for name in map(plain_name, cells))
        return min(_filled(cells), usual), names, -counts[index], not all(map(UNIT.fullmatch, cells)), index

    at = max(range(first), key=likeness, default=0)
    header = [name.strip().lstrip("# ") for name in rows[at][1]]
    if not first and [*filter(None, header)] != [*map(str, range(_filled(header)))]:  # as pandas numbers its columns
        header = []
    header = header[1:] if separator == " " and header[:1] == [""] else header
    has_units = at + 1 < len(rows) and not counts[at + 1]
    sample = [row for row in rows[at + 1 + has_units :] if not _is_comment(row[1])]
    return _Table(separator, header, sample, (usual > 1 and not any(typical[len(header) :]), usual))


class _Reader:
    def __init__(self, path: Path, table: _Table, columns: dict[str, list[int]], decimal: str) -> None:
        self.path = path
        self.table = table
        self.columns = columns
        self.decimal = decimal
        self.used = [column for role, own in columns.items() for column in own if role != "episode"]

    def rows(self) -> Iterator[Row]:
        header = self.table.header
        for line, cells in _rows(self.path, self.table.separator):
            if line < self.table.sample[0][0] or (not cells[0][:1].isdigit() and _is_comment(cells)) or cells == header:
                continue
            if len(cells) != len(header) and _filled(cells[len(header) :]):
                raise UsageError(
                    f"Row {line} of {self.path} has {len(cells)} values, and the header has {len(header)}."
                )
            yield line, cells + [""] * (len(header) - len(cells))

    def place(self, line: int, column: int) -> str:
        return f"Row {line}, column {self.table.header[column]!r} of {self.path}"

    @functools.cached_property
    def mark(self) -> str:
        """The decimal mark, from the first number that can be read in only one way."""
        if self.decimal != "auto":
            return "." if self.decimal == "point" else ","
        doubt = None
        for line, cells in self.rows():
            for column in self.used:
                if "." in (cell := _usual(cells[column])) or "," in cell:
                    marks = [mark for mark, pattern in NUMBERS.items() if pattern.fullmatch(cell)]
                    # Whoever groups thousands with points separates columns with semicolons or tabs.
                    if len(marks) == 1 or (marks and "." in cell and self.table.separator not in ";\t"):
                        return marks[0]
                    doubt = doubt or (marks and f"{self.place(line, column)} is {cell!r}")
        if doubt:
            raise UsageError(
                f"{doubt}, and no number shows whether that mark is for thousands or decimals. "
                "Name the decimal mark with demos.decimal=point or demos.decimal=comma."
            )
        return "."

    def _number(self, line: int, column: int, cell: str) -> float:
        cell = _usual(cell)
        if not cell:
            raise UsageError(f"{self.place(line, column)} is empty.")
        mark = self.mark if "." in cell or "," in cell else "."
        if not NUMBERS[mark].fullmatch(cell):
            reason = f"but elsewhere {mark!r} is the decimal mark" if _is_number(cell) else "which is not a number"
            raise UsageError(f"{self.place(line, column)} is {cell!r:.50}, {reason}.")
        return float(re.sub(rf"[^-+\deE{mark}]", "", cell.replace("\u2212", "-")).replace(",", "."))

    def _numbers(self, line: int, cells: list[str]) -> list[float]:
        own = [cells[column] for column in self.used]
        with contextlib.suppress(ValueError):  # most logs hold only plain numbers
            if "." not in "".join(own) or self.mark == ".":
                return list(map(float, own))
        return [self._number(line, column, cells[column]) for column in self.used]

    def read(self) -> Log:
        numbers = array.array("d")
        episode = self.columns.get("episode", [0])[0]
        for line, cells in self.rows():
            numbers.extend([*self._numbers(line, cells), hash(cells[episode].strip()) % 2**52, line])
            check_size(self.path, 0, len(numbers))
        table = np.asarray(numbers).reshape(-1, len(self.used) + 2)
        values = {
            role: table[:, self.used.index(own[0]) :][:, : len(own)]
            for role, own in self.columns.items()
            if role != "episode"
        }
        values |= {"episode": table[:, -2:-1]} if "episode" in self.columns else {}
        return Log(values, lambda role, row, column: self.place(int(table[row, -1]), self.columns[role][column]))


def read_csv(path: Path, config: Settings, parts: Spaces, signals: Signals, roles: list[str]) -> Log:
    """Adds what each column is taken for to `roles`."""
    known = known_names(config, parts, signals)
    table = max((_find_table(path, separator, known) for separator in SEPARATORS), key=lambda table: table.fit)
    if table.fit[1] and not table.header:
        raise UsageError(f"The first row of {path} holds numbers. It must be a header, with a name for each column.")
    if not table.sample:
        raise UsageError(f"{path} needs a header and at least one row of numbers.")
    with path.open("rb") as file:
        check_size(path, 0, sum(line.count(table.separator.encode()) + 1 for line in file) * (table.separator != " "))
    # A stray quote, or a header that is too short, would make the columns seem what they are not.
    list(itertools.islice(_Reader(path, table, {}, config.decimal).rows(), SAMPLED_ROWS))
    texts = set()
    header = list(table.header)
    for column in range(len(table.header)):
        cells = [row[column] for _, row in table.sample if _filled(row[column : column + 1])]
        if 2 * sum(map(_is_value, cells)) <= len(cells):
            texts.add(column)
        if not cells and role_of(plain_name(header[column])) not in (None, *parts):  # an optional one, left empty
            header[column] = ""
    columns = assign_columns(path, header, texts, config, parts, signals)
    for column, name in enumerate(table.header):
        role = next((role for role, own in columns.items() if column in own), "not used")
        number = f" {columns[role].index(column) + 1}" if len(columns.get(role, ())) > 1 else ""
        roles += [f"{name} ({role.removesuffix('s')}{number})"] * bool(name)
    return _Reader(path, table, columns, config.decimal).read()

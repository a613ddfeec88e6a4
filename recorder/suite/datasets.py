"""Reads the rows of a dataset, from CSV or JSONL as spreadsheets and scripts save them."""

import csv
import io
import json
import math
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from decimal import Decimal
from itertools import islice, pairwise
from pathlib import Path
from typing import Literal, NamedTuple, TypeAlias

from recorder.errors import BadInput
from recorder.inputs.text_files import read_text
from recorder.limits import SUITE_BYTES
from recorder.state.codec import Json, NotJson, parse, to_text
from recorder.suite.errors import did_you_mean, shown

ColumnType: TypeAlias = Literal["text", "number", "integer", "boolean", "json"]

MOST_ROWS = 100_000
_SEPARATORS = ",;\t|"
_MOST_ABOVE_HEADER = 20
_PLAIN_NUMBER = re.compile(r"[-+]?(?:[0-9]{1,300}(?:\.[0-9]{0,300})?|\.[0-9]{1,300})(?:[eE][-+]?[0-9]{1,3})?")
_GROUPED_NUMBER = re.compile(
    r"[-+]?[1-9][0-9]{0,2}([,.' \xa0\u202f])[0-9]{3}(?:\1[0-9]{3})*(?:(?!\1)[.,][0-9]+)?"
)
_EITHER_WAY = re.compile(r"[-+]?[1-9][0-9]{0,2}([,.])[0-9]{3}")
_DECIMALS = re.compile(r"([,.])[0-9]+$")
_TOTAL = re.compile(r"(?i)(?:(?:grand |sub-?)?totals?|sum):?")
_BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


class Cell(NamedTuple):
    value: Json
    text: str
    """How it reads inside other text: `12.50`, where the value is 12.5."""


class DatasetRow(NamedTuple):
    line: int
    cells: dict[str, Cell]


def cell_error(file: Path, line: int, column: str, cause: str) -> BadInput:
    return BadInput(cause, file, f"line {line}, column {column!r}")


def read_dataset(file: Path, needed: Collection[str], types: Mapping[str, ColumnType]) -> list[DatasetRow]:
    """The rows of a file, each with a cell for every `needed` column, whatever the header's case."""
    text, needed = read_text(file, SUITE_BYTES), list(dict.fromkeys([*needed, *types]))
    match file.suffix.lower():
        case ".csv" | ".tsv":
            separator, header_line = _layout(text, needed)
            records = _csv_records(text, separator, header_line, file, needed)
        case ".jsonl" | ".ndjson":
            separator, records = "", _jsonl_records(text, file, needed)
        case _:
            raise BadInput("a dataset is a .csv, .tsv or .jsonl file", file)
    if len(read := list(islice(records, MOST_ROWS + 1))) > MOST_ROWS:
        raise BadInput(f"is past the limit of {MOST_ROWS:,} rows", file, read[-1][0])
    numbers = [name for name, kind in types.items() if kind in ("number", "integer")]
    has_point = _point_is_decimal((record[name] for _, record in read for name in numbers), separator)
    rows: list[DatasetRow] = []
    for line, record in read:
        rows.append(DatasetRow(line, {}))
        for column, value in record.items():
            try:
                rows[-1].cells[column] = _cell(value, types.get(column), bool(separator), has_point)
            except ValueError as error:
                raise cell_error(file, line, column, str(error)) from None
    if not rows:
        raise BadInput("has no rows", file)
    return rows


def _layout(text: str, needed: Collection[str]) -> tuple[str, int]:
    """The separator, and the header's line: the first that names the most of the needed columns."""
    wanted = {name.casefold() for name in needed}
    best, layout = (-1, False), (",", 1)
    for line, written in enumerate(islice(io.StringIO(text), _MOST_ABOVE_HEADER), 1):
        for separator in _SEPARATORS if written.strip() else ():
            names = [name.strip().strip('"').strip().casefold() for name in written.split(separator)]
            if (score := (len(wanted.intersection(names)), len(names) > 1)) > best:
                best, layout = score, (separator, line)
    return layout


def _csv_records(
    text: str, separator: str, header_line: int, file: Path, needed: Collection[str]
) -> Iterator[tuple[int, dict[str, Json]]]:
    lines = text.split("\n", header_line - 1)[-1]
    # A file that pads its header lays out its rows for the eye too. Elsewhere a space is part of its cell.
    is_padded = any(name != name.strip() for name in lines.partition("\n")[0].split(separator))
    csv.field_size_limit(max(csv.field_size_limit(), SUITE_BYTES))
    is_bare = separator == "\t" and not _quotes_its_cells(lines, header_line, file)
    reader = csv.reader(
        io.StringIO(lines),
        delimiter=separator,
        skipinitialspace=is_padded,
        quoting=csv.QUOTE_NONE if is_bare else csv.QUOTE_MINIMAL,
        strict=True,
    )
    header: list[str] = []
    names: list[str] = []
    line = header_line
    try:
        for cells in reader:
            cells = [cell.strip() for cell in cells] if is_padded else cells
            if not header:
                header, names = cells, _column_names(cells, needed, file, line)
            elif cells != header and any(cell.strip() for cell in cells):
                yield line, _csv_record(cells, names, separator, file, line)
            line = header_line + reader.line_num
    except csv.Error as error:
        cause = f'is not CSV: {error}; a quote inside a quoted cell is written ""'
        raise BadInput(cause, file, line) from None


def _quotes_its_cells(lines: str, header_line: int, file: Path) -> bool:
    """Spreadsheets quote the cells of a TSV file as in CSV. Most scripts write them bare, quotes and all."""
    reader, written = csv.reader(io.StringIO(lines), delimiter="\t", strict=True), lines.split("\n")
    try:
        ends = [0, *(reader.line_num for _ in reader)]
    except csv.Error:
        return False
    for start, end in pairwise(ends):
        tabs = {line.count("\t") for line in written[start:end] if line.strip()}
        if end - start > 1 and tabs == {written[0].count("\t")}:
            cause = (
                f"a quote opens here and closes on line {header_line + end - 1}, so these lines could be one "
                'row or several; put the cell in quotes and write its own quote as ""'
            )
            raise BadInput(cause, file, header_line + start)
    return True


def _csv_record(cells: list[str], names: list[str], separator: str, file: Path, line: int) -> dict[str, Json]:
    for name in filter(None, names[len(cells) :]):
        raise cell_error(file, line, name, f"the row ends before this column, after cell {len(cells)}")
    for index in (index for index in range(len(names), len(cells)) if cells[index].strip()):
        cause = (
            f"the row has more cells than the header's {len(names)}; quote a cell that holds {separator!r}"
        )
        raise BadInput(cause, file, f"line {line}, column {index + 1}")
    record = {name: cell for name, cell in zip(names, cells, strict=False) if name}
    if _TOTAL.fullmatch(cells[0].strip()) and not all(record.values()):
        raise cell_error(file, line, names[0], "this looks like a row of totals, and not a task; take it out")
    return record


def _column_names(written: list[str], needed: Collection[str], file: Path, line: int) -> list[str]:
    """The header's column names, spelt as the suite spells them."""
    names = [name.strip() for name in written]
    spelling = {name.casefold(): name for name in needed if name not in names}
    names = [name if name in needed else spelling.get(name.casefold(), name) for name in names]
    seen = set()
    for name in filter(None, names):
        if name in seen:
            raise cell_error(file, line, name, "two columns have this name")
        seen.add(name)
    for name in (name for name in needed if name not in seen):
        hint = did_you_mean(name, seen) or f"; there are only {shown(', '.join(filter(None, names)))}"
        cause = f"the suite names this column, and it is not here{hint} (to write a brace, double it)"
        raise cell_error(file, line, name, cause)
    return names


def _jsonl_records(text: str, file: Path, needed: Collection[str]) -> Iterator[tuple[int, dict[str, Json]]]:
    for line, written in enumerate(io.StringIO(text), 1):
        if not written.strip():
            continue
        try:
            record = parse(written.lstrip("\ufeff").rstrip("\n"))
        except json.JSONDecodeError as error:
            cause = f"is not JSON: {error.msg}; each line holds one whole object"
            raise BadInput(cause, file, f"line {line}, column {error.colno}") from None
        except NotJson as error:
            raise cell_error(file, line, error.path.removeprefix("/"), error.cause) from None
        if not isinstance(record, dict):
            raise BadInput(f"each line holds one JSON object, and this is {shown(record)}", file, line)
        yield line, dict(zip(_column_names(list(record), needed, file, line), record.values(), strict=True))


def _point_is_decimal(numbers: Iterable[Json], separator: str) -> bool:
    """Says whether 1.234 is a fraction, as the file's other numbers show, or else its separator."""
    written = (each.strip() for each in numbers if isinstance(each, str))
    endings = (_DECIMALS.search(each) for each in written if not _EITHER_WAY.fullmatch(each))
    signs = {found[1] for found in endings if found and found.string.count(found[1]) == 1}
    # Where a comma is the decimal sign, spreadsheets put something else between cells.
    return signs == {"."} if signs else separator in (",", "")


def _cell(value: Json, kind: ColumnType | None, is_csv: bool, point_is_decimal: bool) -> Cell:
    text = value if isinstance(value, str) else to_text(value)
    if kind is None or (value is None and kind != "text"):
        return Cell(value, text)
    match kind:
        case "text":
            return Cell(None if value is None else text, text)
        case "json":
            return Cell(parse(text) if is_csv else value, text)
        case "boolean":
            if (truth := _BOOLEANS.get(text.strip().lower())) is None:
                raise ValueError(f"must be true or false, not {shown(value or None)}")
            return Cell(truth, to_text(truth))
        case "number" | "integer":
            number = Cell(value, text) if type(value) in (int, float) else _number(text, point_is_decimal)
            if kind == "integer" and (isinstance(number.value, str) or number.value != int(number.value)):
                raise ValueError(f"must be a whole number, not {shown(value)}")
            return Cell(int(number.value), str(int(number.value))) if kind == "integer" else number


def _number(written: str, point_is_decimal: bool) -> Cell:
    text = written.strip().replace("−", "-")
    if (either := _EITHER_WAY.fullmatch(text)) and (either[1] == "," or not point_is_decimal):
        plain = text.replace(either[1], "")
        raise ValueError(
            f"{text} could be {plain} or a fraction; write {plain}, or {text.replace(',', '.')}0"
        )
    if not either and (grouped := _GROUPED_NUMBER.fullmatch(text)):
        text = text.replace(grouped[1], "")
    text = text.replace(",", ".")
    if not _PLAIN_NUMBER.fullmatch(text) or not math.isfinite(nearest := float(text)):
        raise ValueError(f"must be a number such as 12.50, not {shown(written or None)}")
    if (exact := Decimal(text)) == exact.to_integral_value():
        return Cell(int(exact), text)
    # As in a database's state, a decimal that a float cannot hold stays text.
    return Cell(nearest if Decimal(repr(nearest)) == exact else f"{exact:f}", text)

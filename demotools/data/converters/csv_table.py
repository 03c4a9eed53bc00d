"""A CSV file as people save it: any usual separator, a title, empty rows, decimal commas."""

import csv
import io
import math
import re
from array import array
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path

import charset_normalizer
import numpy as np

from demotools.data.converters.csv_columns import is_header
from demotools.format.limits import FormatError
from demotools.spec import Array

_ENCODINGS = ["utf_8", "utf_16", "cp1252"]  # What spreadsheets save.
_SEPARATORS = ",;\t|"
_LINES_ABOVE_HEADER = 100
_FLAGS = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}
_COULD_BE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}(,\d{3})+")


class Table:
    """Call `read` once. It gives numbers as one array, so that no cell outlives its row."""

    def __init__(self, path: Path, patterns: list[str]) -> None:
        """`patterns` name columns by which the header is known, beside the usual ones."""
        self._patterns = patterns
        decoded = charset_normalizer.from_path(path, cp_isolation=_ENCODINGS).best()
        if decoded is None:
            raise FormatError("it is not text in a usual encoding; save it as CSV UTF-8")
        text = str(decoded).lstrip("\ufeff")
        self._ends_in_newline = text.endswith(("\n", "\r"))
        self._lines = io.StringIO(text, newline=None)
        self._header_line, self._separator, self.titles = self._find_header()
        self._comma: tuple[int, str] | None = None  # The first line and cell with a decimal comma.
        self._is_surely_decimal = self._has_point = False

    def _find_header(self) -> tuple[int, str, list[str]]:
        first = ""
        for number, line in enumerate(islice(self._lines, _LINES_ABOVE_HEADER), 1):
            first = first or line.strip()[:200]
            for separator in _SEPARATORS:
                if separator in line and is_header(cells := line.split(separator), self._patterns):
                    return number, separator, [cell.strip().strip('"') for cell in cells]
        raise FormatError(
            f"no line names its columns (the first is {first!r}); it needs a header such as "
            "episode,obs_0,obs_1,continuous_0,discrete_0_of_3,reward,done, or --role COLUMN=ROLE "
            "for others"
        )

    def _rows(self) -> Iterator[tuple[int, list[str]]]:
        reader = csv.reader(
            self._lines, delimiter=self._separator, skipinitialspace=True, strict=True
        )
        width, is_short, line = len(self.titles), False, self._header_line
        last_title = self.titles[-1].lower()
        try:
            for cells in reader:
                line = self._header_line + reader.line_num
                if not "".join(cells).strip() or cells[0].startswith("#"):
                    continue
                if "".join(cells[width:]).strip():
                    raise FormatError(
                        f"line {line} has {len(cells)} cells, but the header has {width}; if its "
                        "numbers have decimal commas, save the file with semicolons between cells"
                    )
                is_short = len(cells) < width
                cells += [""] * (width - len(cells))
                # Files that were joined repeat their header.
                is_title = cells[width - 1].strip().lower() == last_title
                if not (is_title and is_header(cells, self._patterns)):
                    yield line, cells
        except csv.Error as error:
            raise FormatError(
                f"after line {line}, a quote is misplaced or a cell too long ({error})"
            ) from None
        if is_short and not self._ends_in_newline:
            raise FormatError(f"it is cut short in line {line}; complete that line, or remove it")

    def read(
        self, numeric: list[int], note_text: Callable[[int, list[str]], None]
    ) -> tuple[Array, Array, Array]:
        """Per row: the `numeric` columns' values, which of them are empty, and its line."""
        values, empty, lines = array("d"), bytearray(), array("q")
        for line, cells in self._rows():
            chosen = [cells[column] for column in numeric]
            try:
                values.extend([float(cell) for cell in chosen])
                empty += bytes(len(chosen))
            except ValueError:
                values.extend(self._number(cells[column], line, column) for column in numeric)
                empty += bytes(not cell.strip() for cell in chosen)
            self._has_point = self._has_point or "." in "".join(chosen)
            lines.append(line)
            note_text(line, cells)
        if self._comma and (self._has_point or not self._is_surely_decimal):
            raise FormatError(
                f"in line {self._comma[0]}, the comma of '{self._comma[1]}' could mark decimals "
                "or thousands; write all numbers with a decimal point and no grouping"
            )
        shape = len(lines), len(numeric)
        return np.reshape(values, shape), np.frombuffer(empty, bool).reshape(shape), np.array(lines)

    def _number(self, cell: str, line: int, column: int) -> float:
        text = cell.strip().lower().replace("\u2212", "-")
        if not text or text in _FLAGS:
            return _FLAGS.get(text, math.nan)
        if "," in text:
            self._comma = self._comma or (line, cell)
            self._is_surely_decimal |= not _COULD_BE_THOUSANDS.fullmatch(text)
        try:
            return float(text.replace(",", "."))
        except ValueError:
            raise FormatError(
                f"line {line} has '{cell[:40]}' in the column '{self.titles[column]}', which is "
                "no number; correct it, or remove the line"
            ) from None

"""The tables in a zip file, and the sheets of an Excel workbook, which is one too."""

import csv
import tempfile
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from edge_ids.data.sources import may_be_table, report_skipped
from edge_ids.data.streams import Opener, refusing_damage
from edge_ids.runtime.errors import EdgeIdsError, printable
from edge_ids.runtime.limits import MAX_COLUMNS, MAX_EMPTY_ROWS, MAX_WORKBOOK_BYTES, require_at_most

WORKBOOK_ENCODING = "utf-8"


def list_archive(name: str, path: Path) -> tuple[dict[str, Opener], bool]:
    """Each part's name and its text, and whether they are a workbook's sheets."""
    with refusing_damage(name), zipfile.ZipFile(path) as archive:
        members = {member.filename: member for member in archive.infolist() if not member.is_dir()}
    if "xl/workbook.xml" in members:
        unpacked = sum(member.file_size for member in members.values())
        require_at_most(unpacked, MAX_WORKBOOK_BYTES, f"bytes unpacked in {name}", "Save it as CSV")
        return _sheets(name, path), True
    visible = sorted(inner for inner in members if not Path(inner).name.startswith("."))
    tables = [inner for inner in visible if may_be_table(inner) or len(visible) == 1]
    report_skipped([f"{name}/{inner}" for inner in visible if inner not in tables], "not named like a table")
    return {f"{name}/{printable(inner)}": partial(_member, name, path, inner) for inner in tables}, False


@contextmanager
def _member(name: str, path: Path, inner: str) -> Iterator[Any]:
    with zipfile.ZipFile(path) as archive:
        try:
            file = archive.open(inner)
        except RuntimeError as error:  # a password, or a method that Python lacks
            raise EdgeIdsError(f"{name} cannot be unpacked here: {error}. Unpack it first") from None
        with file:
            yield file


def _sheets(name: str, path: Path) -> dict[str, Opener]:
    """As CSV, a sheet gets the same care over titles, totals and numbers typed as text."""
    import openpyxl  # slow to import, and only workbooks need it

    with path.open("rb") as file, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about styles and extensions, which play no part here
        try:
            book = openpyxl.load_workbook(file, read_only=True, data_only=True)
            sheets = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
            names = [f"{name}, sheet {sheet.title!r}" for sheet in sheets] if len(sheets) > 1 else [name]
            return {place: _as_csv(place, sheet) for place, sheet in zip(names, sheets, strict=False)}
        except EdgeIdsError:
            raise
        except Exception as error:  # openpyxl has no error class of its own for a damaged workbook
            raise EdgeIdsError(f"{name} cannot be read as an Excel workbook: {error}") from None


def _as_csv(name: str, sheet: Any) -> Opener:
    spool = tempfile.NamedTemporaryFile("w", encoding=WORKBOOK_ENCODING, newline="")  # noqa: SIM115
    writer, width = csv.writer(spool), 0
    sheet.reset_dimensions()  # some programs state a wrong size
    for number, row in enumerate(sheet.iter_rows(values_only=True)):
        require_at_most(number, MAX_EMPTY_ROWS, f"rows in {name}")
        cells = list(row)
        while cells and cells[-1] is None:
            cells.pop()
        width = max(width, len(cells))
        require_at_most(width, MAX_COLUMNS, f"columns in {name}")
        writer.writerow(cells + [None] * (width - len(cells)) if cells else [])
    spool.flush()
    return lambda: Path(spool.name).open("rb")

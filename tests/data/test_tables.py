import bz2
import csv
import gzip
import io
import lzma
import os
import zipfile
from datetime import timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge_ids import EdgeIdsError
from edge_ids.data import text_table
from edge_ids.data.loading import load_tables
from edge_ids.data.options import ReadOptions
from edge_ids.runtime.columns import Column, frame_rows
from tests.data.reading import read_as
from tests.support import FEATURES, flows

TABLE = flows(150, seed=2)
CLEAN = TABLE.to_csv(index=False)
HEADER, *LINES = CLEAN.splitlines()
PROTOCOLS = ("tcp", "udp", "icmp", "télé")
COLUMNS = [Column(name, PROTOCOLS if name == "proto" else None) for name in FEATURES]
EXPECTED = TABLE[FEATURES].assign(proto=TABLE.proto.map(PROTOCOLS.index)).to_numpy(np.float32)
SEMICOLONS = TABLE.to_csv(index=False, sep=";", decimal=",")


def read(path, content=None, columns=COLUMNS, **options):
    if content is not None:
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    return read_as(columns, path, **options)


def joined(*lines):
    return "\n".join(lines) + "\n"


def grouped(thousands, decimal):
    table = TABLE.assign(
        **{name: TABLE[name].map("{:,}".format) for name in ("Bytes Out", "voltage", "rate", "duration")}
    )
    return table.map(lambda cell: str(cell).translate({ord(","): thousands, ord("."): decimal}))


FORMS = {
    "clean": CLEAN,
    "semicolons and decimal commas": SEMICOLONS,
    "semicolons and points": TABLE.to_csv(index=False, sep=";"),
    "tabs": TABLE.to_csv(index=False, sep="\t"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "byte-order mark": "\ufeff" + TABLE[[*FEATURES, "label"]].to_csv(index=False),
    "utf-16": TABLE.to_csv(index=False, sep="\t").encode("utf-16"),
    "windows-1252": SEMICOLONS.encode("cp1252"),
    "title": "Flows, week 3\n\n" + CLEAN,
    "padded title": "Flows;;;;;;;\n;;;;;;;\n" + SEMICOLONS,
    "separator hint": "sep=;\n" + SEMICOLONS,
    "quotes": TABLE.to_csv(index=False, quoting=csv.QUOTE_ALL),
    "a note over several lines": TABLE.assign(note='said "no",\nthen left').to_csv(index=False),
    "a note with colour codes": TABLE.assign(note="\x1b[32mok\x1b[0m").to_csv(index=False),
    "spaces": CLEAN.replace(",", ", "),
    "some labels with a full stop": joined(HEADER, *LINES[:60], *(line + "." for line in LINES[60:])),
    "upper case": CLEAN.upper(),
    "other order": TABLE[TABLE.columns[::-1]].to_csv(index=False),
    "index column": TABLE.to_csv(),
    "empty rows": joined(HEADER, "", *LINES[:40], ",,,,,,,", " ", *LINES[40:], "", ""),
    "a row of units, none of them known": joined(HEADER, ",-,-,,-,-,-,", *LINES),
    "rows of commas": joined(HEADER, *LINES, ",,,,,,,"),
    "joined files": joined(HEADER, *LINES[:40], HEADER, *LINES[40:]),
    "trailing separator": joined(HEADER, *(line + "," for line in LINES)),
    "trailing separator in the header too": CLEAN.replace("\n", ",\n"),
    "spelled-out specials": TABLE.to_csv(index=False, na_rep="N/A").replace("inf", "Infinity"),
    "thousands commas": grouped(",", ".").to_csv(index=False),
    "thousands points": grouped(".", ",").to_csv(index=False, sep=";"),
    "thousands spaces": grouped("\u202f", ",").to_csv(index=False, sep=";"),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("block_size", [1 << 23, 700])
def test_each_ordinary_form_gives_the_clean_rows(tmp_path, monkeypatch, form, block_size):
    monkeypatch.setattr(text_table, "_BLOCK_BYTES", block_size)
    np.testing.assert_array_equal(read(tmp_path / "t.csv", FORMS[form]), EXPECTED)


@pytest.mark.parametrize("form", FORMS)
def test_each_ordinary_form_trains_on_the_same_rows(tmp_path, form):
    loaded = []
    for content in (CLEAN, FORMS[form]):
        (tmp_path / "t.csv").write_bytes(content.encode() if isinstance(content, str) else content)
        data = load_tables(
            tmp_path / "t.csv", ReadOptions(classes="attack", drop=["note"] * ("note" in str(content)))
        )
        loaded.append((pd.DataFrame(data.rows, columns=[c.name.lower() for c in data.columns]), data.labels))
    pd.testing.assert_frame_equal(loaded[0][0], loaded[1][0], check_like=True)
    assert np.array_equal(loaded[0][1], loaded[1][1])


def test_a_column_with_the_other_decimal_mark_is_a_fault_and_not_text(tmp_path):
    TABLE.astype({"rate": str}).to_csv(tmp_path / "t.csv", index=False, sep=";", decimal=",")
    with pytest.raises(EdgeIdsError, match=r"line 2, column 'rate': .* in a file with decimal commas"):
        load_tables(tmp_path / "t.csv", ReadOptions())


def test_gzip_parquet_folders_and_globs(tmp_path):
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(joined(HEADER, *LINES[:50]).encode()))
    pl.DataFrame(TABLE[50:].to_dict("list")).write_parquet(tmp_path / "b.parquet")
    for path in (tmp_path, tmp_path / "[ab].*"):
        np.testing.assert_array_equal(read(path), EXPECTED)


def test_skipped_rows_are_counted_and_unseen_categories_named(tmp_path, notes):
    read(tmp_path / "t.csv", joined(HEADER, "", LINES[0], HEADER, ",,,,,,,", "1,2,3,gre,4,5,0,x"))
    assert "Column 'proto' has values that training did not, such as 'gre'" in notes.text
    assert "skipped 2 empty rows, 1 repeated header lines" in notes.text


def test_every_kind_of_table_in_a_folder_is_read_and_the_rest_is_named(tmp_path, notes):
    parts = [joined(HEADER, *LINES[start : start + 20]).encode() for start in range(0, 120, 20)]
    (tmp_path / "a.txt").write_bytes(parts[0])
    (tmp_path / "b.csv.bz2").write_bytes(bz2.compress(parts[1]))
    (tmp_path / "c.csv.xz").write_bytes(lzma.compress(parts[2]))
    (tmp_path / "d.data.gz").write_bytes(gzip.compress(parts[3]))
    with zipfile.ZipFile(tmp_path / "e.zip", "w") as archive:
        for name, content in {"x/1.csv": parts[4], "x/2.csv": parts[5], "__MACOSX/._1.csv": b"\0"}.items():
            archive.writestr(name, content)
    pl.DataFrame(TABLE[120:135].to_dict("list")).write_parquet(tmp_path / "f.pq")
    with pd.ExcelWriter(tmp_path / "g.xlsx") as book:
        pd.DataFrame({"About": ["Flows of week 3"]}).to_excel(book, sheet_name="Notes", index=False)
        TABLE[135:].to_excel(book, sheet_name="Flows", index=False, startrow=2)
    (tmp_path / "README.txt").write_text("Flows, as exported.\nAsk the lab, or the owner.\n")
    (tmp_path / "plot.png").write_bytes(b"\x89PNG")
    np.testing.assert_array_equal(read(tmp_path), EXPECTED)
    assert all(name in notes.text for name in ("README.txt", "plot.png", "sheet 'Notes'"))


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_pipe_gives_the_rows_of_the_file(pack):
    out, into = os.pipe()
    os.write(into, pack(FORMS["padded title"].encode()))
    os.close(into)
    np.testing.assert_array_equal(read(f"/dev/fd/{out}"), EXPECTED)
    os.close(out)


def test_a_link_back_to_the_folder_repeats_no_rows(tmp_path):
    (tmp_path / "t.csv").write_text(CLEAN)
    (tmp_path / "latest").symlink_to(tmp_path)
    np.testing.assert_array_equal(read(tmp_path), EXPECTED)


def test_an_encoding_can_be_named(tmp_path):
    columns, content = [Column("вид", ("да", "нет"))], "n,вид\n1,нет\n2,да\n".encode("cp1251")
    assert read(tmp_path / "t.csv", content, columns, encoding="cp1251").tolist() == [[1], [0]]
    late = joined(HEADER, *["1,2,3,tcp,4,5,0,x"] * 5000, "1,2,3,télé,4,5,0,x").encode("cp1252")
    with pytest.raises(EdgeIdsError, match=r"line 5002, column 'proto'.*--encoding"):
        read(tmp_path / "t.csv", late)
    assert read(tmp_path / "t.csv", encoding="cp1252")[-1, 2] == 3


@pytest.mark.parametrize("library", ["pandas", "polars", "parquet"])
def test_frames_train_and_score_as_their_file_does(tmp_path, library):
    frame = TABLE.astype({"proto": "category", "syn": bool, "Bytes Out": "Int64"})
    if library != "pandas":
        frame = pl.DataFrame(TABLE.to_dict("list")).with_columns(pl.col("proto").cast(pl.Categorical))
    if library == "parquet":
        frame.write_parquet(frame := tmp_path / "t.parquet")
    np.testing.assert_array_equal(read(frame), EXPECTED)
    (tmp_path / "t.csv").write_text(CLEAN)
    ours, usual = (load_tables(data, ReadOptions(classes="attack")) for data in (frame, tmp_path / "t.csv"))
    assert (ours.columns, ours.labels.tolist()) == (usual.columns, usual.labels.tolist())
    np.testing.assert_array_equal(ours.rows, usual.rows)


def test_a_duration_is_seconds_and_a_list_is_named(tmp_path):
    waits = [timedelta(milliseconds=1500), timedelta(0)]
    pl.DataFrame({"wait": waits, "hops": [[1], []], "label": [0, 1]}).write_parquet(tmp_path / "t.parquet")
    data = load_tables(tmp_path / "t.parquet", ReadOptions())
    assert data.rows.tolist() == [[1.5], [0]] and data.origin.left_out["hops"] == "holds List values"
    with pytest.raises(EdgeIdsError, match="column 'hops' holds List values"):
        read(tmp_path / "t.parquet", columns=[Column("hops")])


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_columns_that_start_empty_take_the_type_of_what_follows(tmp_path, suffix):
    empty = 300_000
    table = pl.DataFrame(
        {
            "state": [None] * empty + ["up", "down", "up"],
            "size": ["-"] * empty + ["7", "-", "0x10"],
            "label": [0, 1] * (empty // 2) + [0, 1, 0],
        }
    )
    getattr(table, f"write_{suffix}")(tmp_path / f"t.{suffix}")
    data = load_tables(tmp_path / f"t.{suffix}", ReadOptions())
    assert [column.categories for column in data.columns] == [("up", "down"), None]
    np.testing.assert_array_equal(data.rows[-4:], [[np.nan] * 2, [0, 7], [1, np.nan], [0, 16]])


def test_a_number_column_of_mostly_dashes_stays_numbers():
    table = TABLE.assign(rate=TABLE.rate.astype(str).where(TABLE.id % 5 == 0, "-"))
    data = load_tables(table, ReadOptions())
    np.testing.assert_array_equal(data.rows[:, 4], np.where(TABLE.id % 5 == 0, EXPECTED[:, 4], np.nan))
    np.testing.assert_array_equal(frame_rows(data.columns, table), data.rows)


def test_a_row_with_only_its_id_still_counts(tmp_path):
    assert np.isnan(read(tmp_path / "t.csv", joined(HEADER, LINES[0], "7,,,,,,,"))[1]).all()


@pytest.mark.parametrize("block_size", [1 << 23, 700])
@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN + "150,0.5,12", r"t.csv, line 152, column 'Bytes Out': the row is cut off after 3 of 8"),
        (
            "title\n" + joined(HEADER, *LINES[:99], "1,2,many,tcp,3,4,0,x", *LINES),
            "line 102, column 'Bytes Out': 'many' is not a",
        ),
        (joined(HEADER, *LINES, LINES[0] + ",9"), "line 152: 9 cells under a header of 8"),
        (
            SEMICOLONS + "1;2.5;3;tcp;3;4;0;x\n",
            "line 152, column 'duration': '2.5' is not a number in a file with decimal commas",
        ),
        *(
            (HEADER.replace(",", ";") + f"\n1;2;{cell};tcp;3;4;0;x\n", "line 2, .*decimals or thousands")
            for cell in ("1,234", "1.234")
        ),
        (CLEAN + "Total,72.7,191185,,60064.1,,31,\n,,,,,,,\n", "line 152: this is a row of totals"),
        (CLEAN.replace("rate", "pace"), "lacks 1 of the 6 columns needed: rate"),
        ("", "is empty"),
        (joined(*LINES), "has no header line: line 1 holds data"),
        ("0,1,2,ok\n5,1,7,bad\n5,1,8,ok\n", "has no header line"),
        ("tcp,http,ok\nudp,dns,bad\ntcp,http,bad\n", "has no header line"),
        ("@relation r\n@attribute a real\n@data\n{0 1}\n", "is sparse ARFF"),
        # In each of these, the file as a whole has the right count of commas.
        (joined(HEADER, "1,2,3,tcp,4,5,x", '1,2,3,tcp,4,5,0,"a,b"', *LINES), "line 2, .* 7 of 8 cells"),
        (joined(HEADER, *LINES, '1,2,3,tcp,4,5,"a,b"'), "line 152, .* 7 of 8 cells"),
        (joined(HEADER, *LINES, "1,2,3,tcp,4,5,0", "1,2,3,tcp,4,5,0,1,x"), "line 152, .* 7 of 8 cells"),
        (joined(HEADER, *LINES[:9], '1,2,3,tcp,4,5,0,"x', *LINES), "line 11: a quote is left open"),
        (joined(HEADER, *LINES * 9, "1,2,3,tcp,4,5,0," + "x" * 2_000_000, *LINES), "line 1352: a line over"),
        (bytes(range(256)) * 9, "is not a table"),
        (HEADER + "\n" + "9" * 2_000_000, "a line over the limit"),
    ],
    ids=lambda value: value[:12] if len(value) < 200 else "",
)
def test_faults_are_reported_with_their_place(tmp_path, monkeypatch, content, message, block_size):
    monkeypatch.setattr(text_table, "_BLOCK_BYTES", block_size)
    with pytest.raises(EdgeIdsError, match=message):
        read(tmp_path / "t.csv", content)


@pytest.mark.parametrize(
    ("name", "message"), [("t.csv.gz", "cut off or damaged"), ("t.parquet", "cannot be read as Parquet")]
)
def test_a_cut_off_archive_is_refused(tmp_path, name, message):
    with pytest.raises(EdgeIdsError, match=message):
        read(tmp_path / name, gzip.compress(CLEAN.encode())[:-200])


@given(
    st.lists(st.tuples(st.floats(width=32), st.integers(-(10**9), 10**9), st.floats()), min_size=1),
    st.sampled_from(",;\t|"),
)
def test_any_numbers_come_back_as_written(tmp_path_factory, rows, delimiter):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows([("a", "b", "c"), *(rows := [(0.5, 0, 0), *rows])])
    found = read(
        tmp_path_factory.getbasetemp() / "numbers.csv", text.getvalue(), [Column(name) for name in "abc"]
    )
    with np.errstate(over="ignore"):
        np.testing.assert_array_equal(found, np.array(rows, np.float64).astype(np.float32))


@given(
    st.lists(st.tuples(st.text('a ,"\n', max_size=4), st.sampled_from([3, 3, 3, 3, 3, 2, 4])), min_size=1),
    st.integers(5, 200),
)
def test_rows_are_read_whole_or_refused_wherever_the_blocks_fall(tmp_path_factory, notes_and_widths, size):
    text, path = io.StringIO(), tmp_path_factory.getbasetemp() / "notes.csv"
    rows = [[n, note, -n, 1][:width] for n, (note, width) in enumerate([("", 3)] * 120 + notes_and_widths)]
    csv.writer(text).writerows([("a", "note", "b"), *rows])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(text_table, "_BLOCK_BYTES", 4 * size)
        if all(len(row) == 3 for row in rows):
            found = read(path, text.getvalue(), [Column("a"), Column("b")])
            assert found.tolist() == [[n, -n] for n in range(len(rows))]
        else:
            with pytest.raises(EdgeIdsError, match=r"2 of 3 cells|4 cells under a header of 3"):
                read(path, text.getvalue(), [Column("a")])

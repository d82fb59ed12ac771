"""Input past each stated limit is refused, in a process that has too little memory to take it in."""

import gzip
import resource
import zipfile

import pytest

from edge_ids.runtime import limits
from tests.support import run_apart

MEMORY_BYTES = 2 << 30


def refused_under_a_cap(*words):
    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_BYTES, MEMORY_BYTES))

    answer = run_apart(*words, check=False, preexec_fn=cap)
    assert answer.returncode == 1 and "Traceback" not in answer.stderr, answer.stderr
    return answer.stderr.splitlines()[-1]


def wide(count):
    return [[*(f"c{index}" for index in range(count)), "label"], *([*"1" * count, label] for label in "01")]


def labels(count):
    return [["x", "label"], *([str(index)] * 2 for index in range(count))]


def categories(count):
    return [["x", "label"], *([f"kind {index // 3}", str(index % 2)] for index in range(3 * count))]


@pytest.mark.parametrize(
    ("table", "limit", "what"),
    [
        (wide, limits.MAX_FEATURES, "features"),
        (wide, limits.MAX_COLUMNS, "columns"),
        (labels, limits.MAX_CLASSES, "classes"),
        (labels, limits.MAX_CATEGORIES, "distinct labels"),
        (categories, limits.MAX_CATEGORIES, "categories"),
    ],
)
def test_tables(tmp_path, table, limit, what):
    (tmp_path / "t.csv").write_text("\n".join(map(",".join, table(limit + 1))))
    message = refused_under_a_cap("train", tmp_path / "t.csv", "--classes", "attack", "--out", tmp_path / "m")
    assert f"too many {what}" in message and f"the limit is {limit:,}" in message


def test_a_line_without_end(tmp_path):
    block = gzip.compress(b"1" * (1 << 24))
    (tmp_path / "t.csv.gz").write_bytes(gzip.compress(b"x,label\n" + b"1,0\n2,1\n" * 99) + block * 256)
    assert "a line over the limit" in refused_under_a_cap(
        "train", tmp_path / "t.csv.gz", "--out", tmp_path / "m"
    )


def test_nothing_but_empty_lines(tmp_path):
    block = gzip.compress(b"\n" * (1 << 24))
    (tmp_path / "t.csv.gz").write_bytes(gzip.compress(b"x,label\n" + b"1,0\n2,1\n" * 99) + block * 256)
    message = refused_under_a_cap("train", tmp_path / "t.csv.gz", "--out", tmp_path / "m")
    assert f"lines without data: the limit is {limits.MAX_EMPTY_ROWS:,}" in message


def test_a_model_that_unpacks_past_the_limit(workshop, tmp_path):
    with zipfile.ZipFile(tmp_path / "m.keras", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("model.weights.h5", bytes(limits.MAX_MODEL_BYTES + 1))
    stated = ("--data", workshop / "test.csv", "--scaling", "none", "--out", tmp_path / "m")
    assert "too many bytes unpacked" in refused_under_a_cap("import", tmp_path / "m.keras", *stated)


def test_a_huge_manifest(tmp_path):
    with (tmp_path / "manifest.json").open("wb") as file:
        file.truncate(2 * MEMORY_BYTES)
    assert "too many bytes" in refused_under_a_cap("self-test", "--model", tmp_path)

import pandas as pd
import pytest

from edge_ids import EdgeIdsError
from edge_ids.data.opening import sample_rows
from tests.data.reading import load, manifest_with, scored_labels


def table(*labels, column="label"):
    return pd.DataFrame({"x": [n / 2 for n in range(len(labels))], column: labels})


@pytest.mark.parametrize(
    ("labels", "benign", "expected"),
    [
        (("BENIGN", "Normal.", "0", "0.0", "False", "no", "scan", "1"), None, [0, 0, 0, 0, 0, 0, 1, 1]),
        (("legit", "benign", "normal", "scan"), "Legit", [0, 0, 0, 1]),
        ((1, 0, 2), 1, [0, 1, 1]),
        ((True, False), "1", [0, 1]),
        ((3, 0, 1), "3", [0, 1, 1]),
        ((-1, 1), "-1", [0, 1]),
        (("Attack free", "attack"), "attack free", [0, 1]),
        ((b"normal", "b'normal'", b"anomaly"), None, [0, 0, 1]),
        (("-", "scan"), "-", [0, 1]),
        (("normal", "Unknown", "scan"), None, [0, 1]),
    ],
)
def test_what_reads_as_benign(labels, benign, expected):
    assert load(table(*labels), benign=benign).labels.tolist() == expected


def test_any_table_works_with_label_and_benign(notes):
    rows = table("Sain", "Sain", "vers", column="verdict")
    with pytest.raises(EdgeIdsError, match="no label column; name it with --label"):
        load(rows)
    with pytest.raises(EdgeIdsError, match=r"labels include 'Sain'.*--benign"):
        load(rows, label="verdict")
    assert load(rows, label="verdict", benign="sain").labels.tolist() == [0, 0, 1]
    assert "Benign: 2 rows labelled 'Sain'. Attacks: 1 row labelled 'vers'" in notes.text


def test_the_trained_word_for_benign_adds_to_the_usual_ones():
    trained = load(table("legit", "scan"), benign="legit")
    assert scored_labels(trained, table("benign", "legit", "scan", "0")) == [0, 0, 1, 0]


def test_a_trained_code_for_benign_stays_with_its_column():
    trained = load(table(1, 0, column="is_benign"), label="is_benign", benign="1")
    assert scored_labels(trained, table(1, 0, column="is_benign")) == [0, 1]
    assert scored_labels(trained, table(1, 0)) == [1, 0]


@pytest.mark.parametrize("labels", [("scan", "flood"), ("benign", "scan")])
def test_a_benign_label_that_no_row_has_is_refused(labels):
    trained = load(table("benign", "scan"))
    for attempt in (
        (lambda **given: load(table(*labels), **given)),
        (lambda **given: scored_labels(trained, table(*labels), **given)),
    ):
        with pytest.raises(EdgeIdsError, match=r"no row has the label 'nosuch'.*'scan'"):
            attempt(benign="nosuch")


@pytest.mark.parametrize("column", ["is_benign", "isBenign", "Normal", "legit flow"])
@pytest.mark.parametrize("labels", [(1, 0), (True, False), ("yes", "no")])
def test_a_name_that_says_true_is_benign_stops_the_usual_reading(column, labels):
    rows = table(*labels, column=column)
    with pytest.raises(EdgeIdsError, match=f"--benign {str(labels[0]).lower()} or"):
        load(rows, label=column)
    assert load(rows, label=column, benign=labels[0]).labels.tolist() == [0, 1]


@pytest.mark.parametrize("column", ["is_attack", "abnormal", "not_benign", "Normal/Attack"])
def test_other_names_read_as_usual(column):
    assert load(table(1, 0, column=column), label=column).labels.tolist() == [1, 0]


@pytest.mark.parametrize(
    ("end", "message"),
    [("3,\n", "line 4, column 'label': the label is empty"), ("3,beni", "cut off"), ("3,sc", "cut off")],
)
def test_a_missing_or_cut_label_is_not_an_attack(tmp_path, end, message):
    (tmp_path / "t.csv").write_text("x,label\n1,benign\n2,scan\n" + end)
    with pytest.raises(EdgeIdsError, match=message):
        load(tmp_path / "t.csv")


@pytest.mark.parametrize("line_end", ["", "\n"])
@pytest.mark.parametrize(
    ("labels", "benign"),
    [(("Attack free", "attack"), "Attack free"), (("yes", "no"), None), (("0", "dos", "dos 2", "dos"), None)],
)
def test_a_whole_label_is_not_called_cut_off(tmp_path, labels, benign, line_end):
    (tmp_path / "t.csv").write_text(table(*labels).to_csv(index=False).rstrip() + line_end)
    assert len(load(tmp_path / "t.csv", benign=benign)) == len(labels)


def test_no_control_character_of_a_label_or_a_name_is_shown_or_stored(notes):
    rows = table("benign", "\x1b[2Jscan\x07", "\x9b1mflood").assign(**{"\x1b]0;x": "\x1b[1m", "\x1bid": 1})
    data = load(rows, classes="attack", drop=["\x1bid"])
    assert data.classes == ("benign", r"\x1b[2Jscan\x07", r"\x9b1mflood")
    assert scored_labels(data, rows) == [0, 1, 2]
    with pytest.raises(EdgeIdsError) as refused:
        load(rows, label="none")
    assert all(text.isprintable() for text in (*notes.messages, str(refused.value), *data.origin.left_out))


def test_a_sample_has_labels_if_the_data_does():
    rows = table(*["benign"] * 900, *["scan"] * 100)
    manifest = manifest_with(load(rows, keep=["x"]).columns)
    sample = sample_rows(rows, manifest, most_cells=400)
    assert (len(sample), sample.origin) == (400, "a sample of the data frame")
    assert (sample.labels == (sample.rows[:, 0] >= 450)).all() and 20 < sample.labels.sum() < 60
    assert sample_rows(rows[["x"]], manifest).labels is None

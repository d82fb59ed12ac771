import numpy as np
import pandas as pd
import pytest

from edge_ids.runtime.columns import Column
from edge_ids.runtime.errors import UsageError
from tests.data.reading import load, names
from tests.support import FEATURES, flows

COUNT = 2000
TABLE = flows(COUNT, seed=0)
IS_ATTACK = (TABLE.label != "benign").to_numpy()
RANDOM = np.random.default_rng(0)
SECONDS = 1.6e9 + RANDOM.uniform(0, 86_400, COUNT)


def some_of(*values):
    return RANDOM.choice(values, COUNT)


LEAKS = {
    "addresses": [
        some_of("192.168.100.148", "192.168.100.149"),
        some_of("10.0.0.1:80", "10.0.0.2:443"),
        some_of("fe80::1", "2001:db8:0:0:0:0:0:2"),
        some_of("00:1a:2b:3c:4d:5e", "AA-BB-CC-DD-EE-FF"),
        some_of("ann@example.org", "bob@example.org"),
        some_of("http://example.org/a", "printer.local"),
        some_of(*["0"] * 30, "192.168.0.1"),
        some_of(0xC0A80001, 0xC0A80102, 0x08080808),
        np.where(np.arange(COUNT) < COUNT - 9, "", "192.168.0.1"),
    ],
    "a clock": [
        SECONDS,
        np.sort(SECONDS * 1000).astype(np.int64),
        (SECONDS * 1e9).astype(np.int64),
        np.where(IS_ATTACK, SECONDS + 4 * 365 * 86_400, SECONDS),
        pd.to_datetime(SECONDS // 3600 * 3600, unit="s"),
        some_of("25-Apr-19", "26-Apr-19"),
        some_of(" 09:14:04 ", " 22:38:37 "),
        some_of("14/02/2018", "15/02/2018"),
        some_of(20180214, 20180215),
    ],
    "counts the rows": [
        np.arange(COUNT) + 5_000_000,
        RANDOM.permutation(COUNT),
        RANDOM.permutation(5 * COUNT)[:COUNT],
        np.arange(COUNT) % 500,
        np.arange(COUNT) * 0.1,
    ],
    "another label": [
        TABLE.label.replace({"benign": "ok"}),
        np.where(IS_ATTACK, "bad", some_of("Normal-web", "Normal-mail")),
        np.where(IS_ATTACK, TABLE.label, ""),
        ~IS_ATTACK,
        TABLE.label.map({"benign": 4, "flood": 0, "scan": 7}),
    ],
}
FEATURES_LIKE_LEAKS = {
    "byte counts near 1e9": RANDOM.integers(9e8, 1.1e9, COUNT),
    "byte counts of a wide range": RANDOM.integers(1.2e9, 2e9, COUNT),
    "sequence numbers": RANDOM.integers(0, 1 << 32, COUNT) * some_of(0, 1, 1),
    "sorted sizes": np.sort(RANDOM.lognormal(9, 2, COUNT).astype(int)),
    "sorted durations": np.sort(RANDOM.exponential(1, COUNT)),
    "a flag that mostly goes with attacks": IS_ATTACK ^ (RANDOM.random(COUNT) < 0.01),
    "a flag of one attack": TABLE.label == "flood",
    "a lifetime that differs by class": np.where(IS_ATTACK, 254, 64),
    "versions": some_of("TLSv1.2", "HTTP/1.1", "1.2.10", "TLS.Google"),
}


@pytest.mark.parametrize("delimiter", ",;")
def test_leaks_are_found_by_their_values_and_features_stay(tmp_path, delimiter):
    expected = {f"c{n}{why[:3]}": why for why, columns in LEAKS.items() for n in range(len(columns))}
    leaks = dict(zip(expected, (cells for columns in LEAKS.values() for cells in columns), strict=True))
    features = {f"f{n}": cells for n, cells in enumerate(FEATURES_LIKE_LEAKS.values())}
    decimal = "." if delimiter == "," else ","
    TABLE.assign(**leaks, **features).to_csv(tmp_path / "t.csv", index=False, sep=delimiter, decimal=decimal)
    data = load(tmp_path / "t.csv")
    assert {name: data.origin.left_out.get(name) for name in expected} == expected
    assert names(data) == [*FEATURES, *features]
    assert names(load(tmp_path / "t.csv", keep=list(leaks))) == [*FEATURES, *leaks, *features]


@pytest.mark.parametrize(
    "name",
    ["Src IP", "L4_SRC_PORT", "id.orig_p", "tcp.dstport", "sport", "pkSeqID", "Attack_type", "Unnamed: 0"],
)
def test_identifiers_and_labels_are_also_known_by_name(name):
    table = TABLE.assign(**{name: some_of(1, 2, 3), "N_IN_Conn_P_SrcIP": 1, "ct_src_dport_ltm": 2})
    assert names(load(table)) == [*FEATURES, "N_IN_Conn_P_SrcIP", "ct_src_dport_ltm"]


def test_text_that_differs_from_row_to_row_is_left_out_and_options_override():
    table = TABLE.assign(session="s" + TABLE.id.astype(str))
    assert set(load(table).origin.left_out) == {"id", "label", "session"}
    assert names(load(table, keep=["ID"], drop=["syn"])) == ["id", *FEATURES[:-1]]


def test_a_name_settles_what_the_values_alone_cannot():
    ascending = np.sort(RANDOM.exponential(1, COUNT))
    added = {
        "flow_no": RANDOM.permutation(10**6)[:COUNT],
        "label_flood": TABLE.label == "flood",
        "time_since_start": ascending,
        "peer_192.168.0.1": some_of(0, 1),
        "remarks": "checked",
        "response_time": ascending,
        "label_length": some_of(3, 9),
    }
    data = load(TABLE.assign(**added))
    assert names(data) == [*FEATURES, "response_time", "label_length"] and "192.168" not in str(data.origin)


def test_a_stray_address_never_becomes_a_category():
    table = TABLE.copy()
    table.loc[[5, 1500], "proto"] = "ann@example.org", "10.0.0.1"
    data = load(table)
    assert data.columns[2].categories == ("tcp", "udp", "icmp", "télé") and np.isnan(data.rows[5, 2])


def test_whole_numbers_that_float32_cannot_tell_apart_are_named():
    data = load(TABLE.assign(offset=2**40 + RANDOM.integers(0, 100, COUNT)))
    assert "subtract their offset" in data.origin.left_out["offset"]


def test_a_column_that_nearly_decides_the_label_is_named(notes):
    data = load(TABLE.assign(score=RANDOM.normal(6 * IS_ATTACK)))
    told = [message for message in notes.messages if "nearly decides" in message]
    assert "score" in names(data) and len(told) == 1 and "'score'" in told[0]


def test_a_student_gets_its_teachers_columns_and_no_others():
    taught = (Column("rate"), Column("ID"), Column("proto", ("udp",)))
    data = load(TABLE.assign(difficulty=some_of(1, 21)), taught)
    assert names(data) == ["rate", "id", "proto"]
    assert data.origin.left_out["difficulty"] == "the teacher does not use it"
    np.testing.assert_array_equal(data.rows[:, :2], TABLE[["rate", "id"]].to_numpy(np.float32))
    for change in {"keep": ["syn"]}, {"drop": ["rate"]}:
        with pytest.raises(UsageError, match="its teacher's columns and no others"):
            load(TABLE, taught, **change)

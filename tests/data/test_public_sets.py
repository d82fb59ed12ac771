"""Made-up rows in the layout of each public data set, and the real excerpts where they are at hand."""

import gzip

import numpy as np
import pandas as pd
import pytest

from edge_ids import EdgeIdsError
from edge_ids.data.importing import load_for_import
from edge_ids.data.options import ReadOptions
from edge_ids.data.public_sets import published_header
from edge_ids.runtime.columns import Column, frame_rows
from tests.data.reading import load, names, read_as, scored_labels
from tests.support import SHARED, needs_shared

KDD_LABELS = ("normal", "smurf", "satan", "phf", "perl")
KDD_ROWS = [f"{n},tcp,http,SF," + "7," * 37 + label for n, label in enumerate(KDD_LABELS)]
KDD_NAMES = published_header(KDD_ROWS[0].split(","))[:41]
KDD_TEXT = "".join(f"{row},21\n" for row in KDD_ROWS)
KDD_FORMS = {
    "KDDTrain+.txt": KDD_TEXT,
    "one.csv": "\n".join(KDD_ROWS),
    "kddcup.data_10_percent.gz": "".join(f"{row}.\n" for row in KDD_ROWS),
    "numbered.csv": ",".join(map(str, range(43))) + "\n" + KDD_TEXT,
    **{
        f"{label}.csv": ",".join([*KDD_NAMES, label, difficulty]) + "\n" + KDD_TEXT
        for label, difficulty in [("attack", "level"), ("class", "last_flag"), ("Angriff", "Wert")]
    },
    "KDDTrain+.arff": "% by us\n@RELATION 'k'\n"
    + "".join(f"@attribute '{name}' real\n" for name in (*KDD_NAMES, "class"))
    + "\n@data\n% rows\n"
    + "\n".join(KDD_ROWS).replace("http", "'http'"),
}


def saved(folder, name, text):
    (folder / name).write_bytes(gzip.compress(text.encode()) if name.endswith(".gz") else text.encode())
    return folder / name


@pytest.mark.parametrize("name", KDD_FORMS)
def test_each_form_of_kdd_gives_41_features_and_five_families(tmp_path, name):
    saved(tmp_path, name, KDD_FORMS[name])
    data = load(tmp_path, classes="family")
    assert names(data) == KDD_NAMES and data.rows.tolist() == [[n, 0, 0, 0, *[7] * 37] for n in range(5)]
    assert (data.classes, data.labels.tolist()) == (("benign", "DoS", "Probe", "R2L", "U2R"), [0, 1, 2, 3, 4])


def test_import_gets_kdds_columns_as_they_stand_and_its_families(tmp_path):
    table = load_for_import(pd.read_csv(saved(tmp_path, "t", KDD_TEXT), header=None), ReadOptions())
    assert names(table.data) == [*KDD_NAMES, "difficulty"] and list(table.suspects) == ["difficulty"]
    assert table.spellings == ("normal", "perl", "phf", "satan", "smurf")
    assert table.families == ("benign", "U2R", "R2L", "Probe", "DoS")


def test_raw_unsw_nb15(tmp_path):
    row = "10.0.0.1,{},10.0.0.2,53,udp,CON," + "1," * 7 + "-," + "2," * 25 + " ," + "3," * 7 + "{}\n"
    rows = [("0x000b", ",0"), ("-", " Fuzzers ,1"), ("80", "Backdoors,1"), ("80", ",1")]
    path = saved(tmp_path, "UNSW-NB15_1.csv", "\ufeff" + "".join(row.format(*cells) for cells in rows))
    data = load(path, classes="family")
    assert " ".join(data.origin.left_out) == "srcip sport dstip dsport Stime Ltime attack_cat Label"
    assert [data.classes[label] for label in data.labels] == ["benign", "Fuzzers", "Backdoor", "attack"]
    np.testing.assert_array_equal(load(path, keep=["sport"]).rows[:, 0], [11, np.nan, 80, 80])


@pytest.mark.parametrize("glue", ["\t", "   "])
def test_zeek_logs(tmp_path, glue):
    fields = "ts uid id.orig_h id.resp_p proto duration conn_state orig_pkts resp_ip_bytes tunnel_parents"
    tails = ["- Benign -", "(empty) Malicious C&C-HeartBeat", "- Unknown -", "- Malicious -"]
    lines = [
        "#separator \\x09\n#unset_field\t-",
        "\t".join(["#fields", *fields.split()]) + f"{glue}label{glue}detailed-label",
        "#types\ttime",
        *(
            f'1545403816.9\tC"{n}\t10.0.0.1\t80\ttcp\t{"-" if n else 1.125}\tS0\t{n}\t0\t'
            + tail.replace(" ", glue)
            for n, tail in enumerate(tails)
        ),
        "#close\t2019-03-15-14-50-49\n",
    ]
    saved(tmp_path, "conn.log.labeled", "\n".join(lines))
    data = load(tmp_path, classes="family")
    assert [data.classes[label] for label in data.labels] == ["benign", "C&C", "Malicious"]
    np.testing.assert_array_equal(
        data.rows, [[0, 1.125, 0, 0, 0], [0, np.nan, 0, 1, 0], [0, np.nan, 0, 3, 0]]
    )
    assert len(read_as(data.columns, tmp_path)) == 4  # `detect` answers the unlabelled row too


FLOW_METER = "Flow Duration,Flow IAT Mean,Fwd IAT Mean,Bwd IAT Mean"


@pytest.mark.parametrize(
    ("data_set", "text", "features", "attacks"),
    [
        (
            "Bot-IoT",
            '"pkSeqID";"saddr";"seq";"stddev";"srate";"drate";"N_IN_Conn_P_SrcIP";'
            '"attack";"category";"subcategory "\n'
            '1;"192.168.100.147";9;0.5;1;1;2;0;"Normal";"Normal"\n2;"fe80::1";10;0.25;1;1;2;1;"DDoS";"TCP"\n'
            '3;"fe80::1";11;0.25;1;1;2;1;"DoS";"TCP"\n',
            "stddev srate drate N_IN_Conn_P_SrcIP",
            ["DDoS-TCP", "DoS-TCP"],
        ),
        (
            "Bot-IoT",
            "".join(
                f"{n},1526344121.1,e,arp,10.0.0.1,,10.0.0.2,,4,240,CON,1526345317.2,9,1,1,0,,,1,1,1,,,,,"
                f"2,2,120,120,0.1,0.1,0.1,{label}\n"
                for n, label in enumerate(["0,Normal,Normal", "1,Theft,Keylogging"])
            ),
            "flgs proto pkts bytes state dur mean stddev sum min max "
            "spkts dpkts sbytes dbytes rate srate drate",
            ["Theft-Keylogging"],
        ),
        (
            "TON_IoT",
            "ts,src_ip,dst_port,src_bytes,conn_state,src_ip_bytes,dns_query,dns_qclass,label,type\n"
            "1554198358,10.0.0.1,53,4,S0,1,-,0,0,normal\n1554198359,10.0.0.1,53,0.0.0.0,S0,1,wpad,1,1,xss\n",
            "src_bytes conn_state src_ip_bytes dns_qclass",
            ["xss"],
        ),
        (
            "NetFlow (NF-*)",
            "FLOW_START_MILLISECONDS,IPV4_SRC_ADDR,L4_DST_PORT,L7_PROTO,IN_BYTES,IN_PKTS,OUT_BYTES,TCP_FLAGS,"
            "Label,Attack,Dataset\n1424242193040,10.0.0.1,80,7.0,1,1,1,2,0,Benign,a\n"
            "1424242193050,10.0.0.1,80,7.0,1,1,1,2,1,Exploits,b\n",
            "L7_PROTO IN_BYTES IN_PKTS OUT_BYTES TCP_FLAGS",
            ["Exploits"],
        ),
        (
            "Edge-IIoTset",
            "frame.time,ip.src_host,tcp.connection.synack,tcp.payload,udp.stream,mqtt.conflags,mbtcp.len,"
            "Attack_label,Attack_type\n6.0,0,0.0,0,1,0x00000002,0,0,Normal\n"
            "0.0,0,_ipp._tcp.local,ab,2,0.0,0,1,MITM\n",
            "tcp.connection.synack mqtt.conflags mbtcp.len",
            ["MITM"],
        ),
        (
            "CSE-CIC-IDS2018",
            f"Dst Port,Timestamp,Tot Fwd Pkts,{FLOW_METER},Label\n80,14/02/2018 08:31:01,1,1,1,1,1,Benign\n"
            f"Dst Port,Timestamp,Tot Fwd Pkts,{FLOW_METER},Label\n"
            "21,14/02/2018 08:31:02,1,1,1,1,1,Infilteration\n",
            f"Tot Fwd Pkts,{FLOW_METER}",
            ["Infilteration"],
        ),
        (
            "CICIDS2017",
            f"{FLOW_METER},Remarks,Label,Attempted Category\n1,1,1,1,checked,DoS Hulk - Attempted,0\n"
            "1,1,1,1,,DoS Hulk,-1\n",
            FLOW_METER,
            ["DoS Hulk"],
        ),
    ],
)
def test_labels_and_leaks_of_the_other_sets(tmp_path, data_set, text, features, attacks):
    data = load(saved(tmp_path, "t.csv", text), classes="attack")
    assert (data.origin.data_set, names(data)) == (data_set, features.split("," if "," in features else " "))
    assert [data.classes[label] for label in data.labels] == ["benign", *attacks]
    assert scored_labels(data, tmp_path) == data.labels.tolist()


def test_later_flow_meter_names_match_the_earlier_ones():
    early = [" Destination Port", " Total Fwd Packets", *FLOW_METER.split(",")]
    table = pd.DataFrame(np.arange(12).reshape(2, 6), columns=early)
    data = load(table.assign(Label=["BENIGN", "Web Attack \ufffd XSS"]), classes="family")
    assert data.classes == ("benign", "Web Attack") and data.rows[0].tolist() == [1, 2, 3, 4, 5]
    later = table.rename(columns={early[0]: "Dst Port", early[1]: "Tot Fwd Pkts"})
    assert np.array_equal(read_as(data.columns, later), data.rows)


WINDOW = pd.DataFrame(
    [[64, 20, 6000, 60, 0.5, 50, 100]],
    columns=["Time_To_Live", "Header_Length", "Tot sum", "AVG", "syn_flag_number", "syn_count", "Number"],
)


def test_the_39_feature_release_takes_labels_from_file_names_and_hides_the_window_size(tmp_path):
    for name in ("BenignTraffic1.pcap.csv", "DDoS-SYN_Flood12.pcap.csv"):
        WINDOW.to_csv(tmp_path / name, index=False)
    WINDOW.assign(Label="DOS-SYN_FLOOD").to_csv(tmp_path / "Merged01.csv", index=False)
    data = load(tmp_path, classes="attack")
    assert data.classes == ("benign", "DDoS-SYN_Flood", "DoS-SYN_Flood") and data.labels.tolist() == [0, 1, 2]
    as_frame, as_array = frame_rows(data.columns, WINDOW), WINDOW[names(data)].to_numpy()
    assert data.rows[:1].tolist() == as_frame.tolist() == as_array.tolist() == [[64, 20, 60, 0.5]]
    assert data.window_frames == 10


@pytest.mark.parametrize(("divisor", "value", "window_frames"), [("Number", 60, 10), (None, 6000, None)])
def test_a_student_takes_a_sum_as_its_teacher_does(divisor, value, window_frames):
    data = load(pd.concat([WINDOW] * 2).assign(label=["benign", "XSS"]), [Column("Tot sum", divisor=divisor)])
    assert (data.rows[0].tolist(), data.window_frames) == ([value], window_frames)


@needs_shared
@pytest.mark.parametrize(
    ("path", "shape", "families", "left_out"),
    [
        ("unsw-nb15/test.csv.gz", (82_332, 42), 10, "id,attack_cat,label"),
        ("ciciot2023/train.csv.gz", (23_866, 26), 8, "IAT,Number,label"),
        ("cicids2017/train.csv.gz", (46_240, 76), 8, "Destination Port,Fwd Header Length.1,Label"),
        ("cicids2017/as-published", (3004, 76), 2, "Destination Port,Fwd Header Length,Label"),
        ("nsl-kdd/test.csv.gz", (22_544, 41), 5, "label,difficulty"),
        ("nsl-kdd/as-published/KDDTest+.txt", (1500, 41), 5, "label,difficulty"),
        ("nsl-kdd/as-published/KDDTest+.arff", (1500, 41), 2, "class"),
        ("other-tables/ton-iot-modbus.csv", (3000, 4), 6, "ts,date,time,label,type"),
        (
            "other-tables/nf-bot-iot-v2.csv",
            (2000, 39),
            4,
            "IPV4_SRC_ADDR,L4_SRC_PORT,IPV4_DST_ADDR,L4_DST_PORT,Label,Attack,Dataset",
        ),
        (
            "other-tables/zeek-conn.log.labeled",
            (763, 14),
            2,
            "ts,uid,id.orig_h,id.orig_p,id.resp_h,id.resp_p,tunnel_parents,label,detailedlabel",
        ),
        (
            "other-tables/cic-ddos2019.csv",
            (1860, 77),
            13,
            "Flow ID,Source IP,Source Port,Destination IP,Destination Port,Timestamp,Fwd Header Length.1,"
            "SimillarHTTP,Inbound,Label",
        ),
    ],
)
def test_the_real_files(path, shape, families, left_out):
    data = load(SHARED / path, classes="family")
    assert (data.rows.shape, len(data.classes), ",".join(data.origin.left_out)) == (shape, families, left_out)


@needs_shared
def test_edge_iiotset_is_read_to_its_end_and_has_no_benign_row():
    with pytest.raises(EdgeIdsError, match="labels include 'MITM', 'OS_Fingerprinting'"):
        load(SHARED / "other-tables/edge-iiotset-attacks.csv")

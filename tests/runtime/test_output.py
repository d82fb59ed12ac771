import json
import os
import random
import shutil
import stat
import subprocess
import sys
import time
from pathlib import Path

import pytest

from edge_ids import Detector, EdgeIdsError
from edge_ids.runtime.manifest import read_manifest, write_calibration
from edge_ids.runtime.publish import publish
from edge_ids.runtime.sealing import files_in
from tests.support import run

REWRITER = """
import itertools, json, sys
from pathlib import Path
from edge_ids.runtime.manifest import read_manifest, write_calibration
from edge_ids.runtime.publish import publish
for round in itertools.count():
    with publish(Path(sys.argv[1]), "report") as draft:
        for name in "abc":
            (draft / name).write_text(f"{sys.argv[2]}{round}")
        (draft / "results.json").write_text(json.dumps({"tool": "edge-ids", "files": list("abc")}))
    if not round:
        print(flush=True)
"""


def write_report(out, **files):
    with publish(out, "report") as draft:
        for name, text in files.items():
            (draft / name).write_text(text)
        (draft / "results.json").write_text(json.dumps({"tool": "edge-ids", "files": list(files)}))


def test_our_files_are_replaced_and_the_users_are_kept(tmp_path):
    out = tmp_path / "é report"
    write_report(out, old="1")
    (out / "notes").mkdir()
    (out / "notes" / "mine.txt").write_text("keep")
    write_report(out, new="2")
    assert files_in(tmp_path) == [f"é report/{name}" for name in ("new", "notes/mine.txt", "results.json")]


def test_modes_empty_folders_and_a_shell_inside_all_stay(tmp_path, monkeypatch):
    (out := tmp_path / "out").mkdir(0o700)
    monkeypatch.chdir(out)
    write_report(Path(), old="1", closed="1")
    Path("empty/inner").mkdir(parents=True)
    Path("closed").chmod(0o600)
    write_report(Path(), new="2", closed="2")
    assert sorted(os.listdir()) == ["closed", "empty", "new", "results.json"]  # noqa: PTH208
    assert Path.cwd() == out and Path("empty/inner").is_dir() and Path("closed").read_text() == "2"
    assert [stat.S_IMODE(path.stat().st_mode) for path in (out, out / "closed")] == [0o700, 0o600]


def test_a_users_file_or_link_in_the_way_is_set_aside_and_nothing_outside_is_touched(tmp_path):
    out, outside = tmp_path / "out", tmp_path / "outside"
    write_report(out)
    outside.mkdir()
    for path in (out / "notes", out / "earlier-notes", outside / "a"):
        path.write_text(f"my {path.name}")
    (out / "parts").symlink_to(outside)
    inode = out.stat().st_ino
    with publish(out, "report") as draft:
        (draft / "parts").mkdir()
        for name in ("notes", "parts/a", "results.json"):
            (draft / name).write_text("ours")
    assert {name: (out / name).read_text() for name in files_in(out)} == {
        **dict.fromkeys(("notes", "parts/a", "results.json"), "ours"),
        "earlier-notes": "my earlier-notes",
        "earlier-earlier-notes": "my notes",
    }
    assert ((outside / "a").read_text(), (out / "earlier-parts").readlink()) == ("my a", outside)
    assert out.stat().st_ino == inode


def test_a_bundles_calibration_gives_way_to_a_later_one_of_its_model(flow_model, pi_bundle, tmp_path):
    model, out = (shutil.copytree(folder, tmp_path / folder.name) for folder in (flow_model, pi_bundle))
    for folder, threshold in ((out, 0.25), (model, 0.75)):
        write_calibration(folder, read_manifest(folder), threshold, {})
    run("export", "--model", model, "--out", out)
    assert Detector.load(out).threshold == 0.75 and (out / "earlier-calibration.json").exists()


def test_a_calibration_outlives_an_export_of_its_model_and_is_set_aside_for_another(
    workshop, flow_model, flow_classes_model, pi_bundle, tmp_path
):
    out = shutil.copytree(pi_bundle, tmp_path / "pi")
    run("calibrate", workshop / "test.csv", "--model", out, "--max-fpr", 0.2)
    threshold = Detector.load(out).threshold
    run("export", "--model", flow_model, "--precision", "float32", "--out", out)
    assert Detector.load(out).threshold == threshold != Detector.load(flow_model).threshold
    assert not (out / "float32").exists()
    calibration = (out / "calibration.json").read_bytes()
    run("export", "--model", flow_classes_model, "--out", out)
    assert Detector.load(out).threshold == Detector.load(flow_classes_model).threshold
    assert (out / "earlier-calibration.json").read_bytes() == calibration


@pytest.mark.parametrize("name", ["thesis.tex", "manifest.json", "results.json"])
def test_a_strangers_folder_is_refused(tmp_path, name):
    (tmp_path / name).write_text('{"files": [], "format": 1}')
    with pytest.raises(EdgeIdsError, match="nothing shows that edge-ids wrote it"):
        write_report(tmp_path, a="1")
    assert files_in(tmp_path) == [name]


def test_a_model_is_not_replaced_by_another_kind_of_output(flow_model):
    with pytest.raises(EdgeIdsError, match="holds a model, which a report must not replace"):
        write_report(flow_model)


def test_a_failure_leaves_the_earlier_output_and_no_litter(tmp_path):
    write_report(tmp_path / "out", a="1")
    with pytest.raises(KeyboardInterrupt), publish(tmp_path / "out", "report") as draft:
        (draft / "a").write_text("2")
        raise KeyboardInterrupt
    assert (tmp_path / "out" / "a").read_text() == "1" and [path.name for path in tmp_path.iterdir()] == [
        "out"
    ]


def test_two_writers_killed_at_random_moments_leave_one_whole_output(tmp_path):
    out, moments = tmp_path / "out", random.Random(0)
    for _ in range(8):
        writers = [
            subprocess.Popen([sys.executable, "-c", REWRITER, out, name], stdout=subprocess.PIPE)
            for name in "xy"
        ]
        try:
            assert all(writer.stdout.readline() for writer in writers)
            time.sleep(moments.uniform(0, 0.05))
            assert [writer.poll() for writer in writers] == [None, None]
        finally:
            for writer in writers:
                writer.kill()
                writer.communicate()
        assert len({(out / name).read_text() for name in "abc"}) == 1
    write_report(out)
    assert [path.name for path in tmp_path.iterdir()] == ["out"]

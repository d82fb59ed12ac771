"""The Pi bundle on its own: installed from nothing, reached over ssh, and on ARM binaries."""

import getpass
import json
import os
import shutil
import socket
import subprocess
from pathlib import Path

import pytest

from edge_ids.harness.run import Workload
from edge_ids.remote.emulator import bench_emulated
from edge_ids.runtime.manifest import read_manifest
from tests.support import refusal, run


def call(*command, **options):
    answer = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False, **options)
    assert answer.returncode == 0, answer.stderr
    return answer.stdout


def first_result(folder, index=0):
    return json.loads((folder / "results.json").read_text())["results"][index]


@pytest.mark.parametrize("runtime", ["litert", "tflite-runtime"])
def test_the_bundle_stands_alone(workshop, flow_model, tmp_path, runtime):
    bundle = tmp_path / "my pi é"
    run("export", "--model", flow_model, "--data", workshop / "test.csv", "--out", bundle)
    assert "OK" in call("sh", bundle / "install.sh", *["--runtime", runtime] * (runtime != "litert"))
    installed = call(
        bundle / ".venv/bin/python",
        "-m",
        "pip",
        "list",
        "--format=freeze",
        "--exclude=pip",
        "--exclude=setuptools",
    )
    assert len(installed.split()) == 3
    call(bundle / "edge-ids.pyz", "bench", cwd=tmp_path)
    result = first_result(tmp_path / "build/report")
    assert runtime in result["runtime"] and (result["rows"], result["data"], result["basis"]) == (
        600,
        "test.csv",
        "host",
    )
    assert (
        result["agreement"] >= 0.99
        and result["quality"]["accuracy"] > 0.95
        and result["peak_memory_mb"] < 100
    )
    assert (tmp_path / "build/report/report.md").exists()

    detect = [bundle / "edge-ids.pyz", "detect", workshop / "test.csv"]
    assert "install.sh --tables" in subprocess.run(detect, capture_output=True, text=True, check=False).stderr
    if runtime == "litert":
        call("sh", bundle / "install.sh", "--tables")
        assert call(*detect) == run("detect", workshop / "test.csv", "--model", bundle).stdout


@pytest.fixture
def board(tmp_path, monkeypatch):
    """An sshd on loopback with a home of its own, which `ssh board` reaches."""
    sshd = shutil.which("sshd", path="/usr/sbin:/usr/bin") or pytest.skip("needs sshd")
    if os.geteuid() == 0:
        Path("/run/sshd").mkdir(exist_ok=True)
    for key in ("host", "user"):
        call("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", tmp_path / key)
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    (tmp_path / "home").mkdir()
    environment = " ".join(
        f'"{name}={value}"' for name, value in os.environ.items() if name.startswith("PIP_") or name == "PATH"
    )
    (tmp_path / "sshd_config").write_text(
        f"ListenAddress 127.0.0.1:{port}\nHostKey {tmp_path}/host\nAuthorizedKeysFile "
        f"{tmp_path}/user.pub\nStrictModes no\nPidFile none\n"
        f"UsePAM yes\nSetEnv {environment}\nForceCommand cd {tmp_path}/home && echo Welcome && sh -c "
        '"$SSH_ORIGINAL_COMMAND"\n'
    )
    (tmp_path / "ssh_config").write_text(
        f"HostName 127.0.0.1\nPort {port}\nIdentityFile {tmp_path}/user\nUserKnownHostsFile "
        f"{tmp_path}/known\nStrictHostKeyChecking accept-new\nBatchMode yes\n"
    )
    (tmp_path / "ssh").write_text(f'#!/bin/sh\nexec {shutil.which("ssh")} -F {tmp_path}/ssh_config "$@"\n')
    (tmp_path / "ssh").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    with subprocess.Popen(
        [sshd, "-D", "-e", "-f", tmp_path / "sshd_config"], stderr=subprocess.PIPE
    ) as server:
        try:
            assert b"listening" in server.stderr.readline()
            yield server
        finally:
            server.terminate()


def test_bench_over_ssh(board, workshop, flow_model, pi_bundle, tmp_path):
    bench = ("bench", pi_bundle, "--ssh", f"{getpass.getuser()}@board", "--out", tmp_path / "out")
    run(*bench, "--model", flow_model, "--data", workshop / "test.csv")
    result = first_result(tmp_path / "out", 1)
    assert (
        (result["target"], result["rows"]) == ("rpi4", 600)
        and result["agreement"] >= 0.99
        and result["rows_per_s"] > 0
    )
    assert first_result(tmp_path / "home/.cache/edge-ids/bench/rpi4/report") == result
    board.terminate()
    board.wait()
    assert "ssh could not reach" in refusal(*bench)
    assert first_result(tmp_path / "out", 1) == result


needs_qemu = pytest.mark.skipif(not shutil.which("qemu-aarch64-static"), reason="needs qemu-user-static")


@needs_qemu
def test_litert_on_a_cortex_a72_gives_the_hosts_bits(flow_classes_model, tmp_path):
    run("export", "--model", flow_classes_model, "--out", tmp_path / "pi")
    run("bench", tmp_path / "pi", "--emulate", "--out", tmp_path / "out")
    host, emulated = (first_result(tmp_path / "out", index) for index in (0, 1))
    assert (emulated["basis"], emulated["machine"]["architecture"]) == ("emulated", "aarch64, 64-bit")
    assert emulated["latency_us"] is emulated["rows_per_s"] is emulated["load_s"] is None
    assert (emulated["outputs_sha256"], emulated["quality"]) == (host["outputs_sha256"], host["quality"])


@needs_qemu
@pytest.mark.parametrize(("system", "bits"), [("64-bit-tflite-runtime", "64-bit"), ("32-bit", "32-bit")])
def test_tflite_runtime_on_arm_agrees_with_the_reference(pi_bundle, system, bits):
    result = bench_emulated(pi_bundle, system, Workload.stored_in(pi_bundle, read_manifest(pi_bundle)))
    assert result["runtime"] == "tflite-runtime 2.14.0" and result["machine"]["architecture"].endswith(bits)
    assert result["agreement"] >= 0.99 and result["quality"]["auc"] > 0.99

"""Running a bundle's own `bench` on a board, through the system's ssh."""

import logging
import shlex
import shutil
import subprocess
import tarfile
import tempfile
from pathlib import Path

from edge_ids.harness.run import Workload
from edge_ids.report.results import Result, read_results
from edge_ids.runtime.errors import EdgeIdsError
from edge_ids.runtime.manifest import read_manifest
from edge_ids.runtime.publish import CALIBRATION, MANIFEST, RESULTS
from edge_ids.targets.zipapp import PROGRAM

log = logging.getLogger(__name__)

_WORKLOAD = "workload.npz"
_SSH_FAILED = 255


def bench_over_ssh(bundle: Path, destination: str, workload: Workload, profile: bool) -> Result:
    manifest = read_manifest(bundle)
    if PROGRAM not in manifest.files:
        raise EdgeIdsError(f"{bundle} is for {manifest.target}, which is not a board")
    if not shutil.which("ssh"):
        raise EdgeIdsError(
            "--ssh needs the ssh program. On Debian and Ubuntu: sudo apt install openssh-client"
        )
    # Kept, so that the next run installs nothing.
    folder = shlex.quote(f".cache/edge-ids/bench/{manifest.target}")
    launch = "sh run.sh" if "run.sh" in manifest.files else f"./{PROGRAM}"
    steps = [
        f"mkdir -p {folder}",
        f"cd {folder}",
        f"rm -rf report {CALIBRATION}",
        "tar -xzmf - --no-same-owner",
        *(["sh install.sh >&2"] if "install.sh" in manifest.files else []),
        f"{launch} bench --workload {_WORKLOAD} --out report{' --profile' * profile} >/dev/null",
        f"rm {_WORKLOAD}",
        f"cat report/{RESULTS}",
    ]
    log.info("Copying %s to %s, to install and measure it there", bundle, destination)
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        workload.write(scratch / _WORKLOAD)
        with tarfile.open(scratch / "bundle.tgz", "w:gz") as archive:
            archive.add(scratch / _WORKLOAD, _WORKLOAD)
            for file in (*manifest.files, MANIFEST, CALIBRATION):
                if (bundle / file).exists():
                    archive.add(bundle / file, file)
        # One connection, so that a password is asked for once.
        command = [
            "ssh",
            "-o",
            "ConnectTimeout=15",
            "-o",
            "ServerAliveInterval=15",
            "--",
            destination,
            " && ".join(steps),
        ]
        with (scratch / "bundle.tgz").open("rb") as upload:
            answer = subprocess.run(command, stdin=upload, stdout=subprocess.PIPE, check=False)
        if answer.returncode:
            what = "ssh could not reach" if answer.returncode == _SSH_FAILED else "the run failed on"
            raise EdgeIdsError(f"{what} {destination}; its message is above")
        start = answer.stdout.rfind(b'{\n "format"')  # a login script may print too
        (scratch / RESULTS).write_bytes(answer.stdout[start:])
        return read_results(scratch)[0]

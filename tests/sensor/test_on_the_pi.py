import numpy as np
import pytest
from click.testing import CliRunner

from edge_ids.cli.main import cli
from edge_ids.remote.emulator import EmulatedPi
from edge_ids.targets.profile import all_profiles
from edge_ids.traffic.corpus import write_story


@pytest.fixture(scope="module")
def pi():
    return EmulatedPi(all_profiles()["rpi4"])


def test_the_emulated_pi_gives_the_same_alerts(pi, bundle, tmp_path):
    write_story(tmp_path / "story.pcap", np.random.default_rng(7))
    arguments = ["watch", "--read", str(tmp_path / "story.pcap")]
    here = CliRunner().invoke(cli, [*arguments, "--model", str(bundle)])
    there = pi.run_bundle(bundle, *arguments)
    assert there.returncode == 0, there.stderr
    assert len(here.stdout.splitlines()) >= 3
    assert there.stdout == here.stdout
    assert there.stderr.splitlines()[-1] == here.stderr.splitlines()[-1]

"""`watch` between two network namespaces that are joined to nothing else: python -m benchmarks.sensor_live

It needs root. The traffic is a generated SYN flood from spoofed sources.
"""

import os
import re
import tempfile
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

from benchmarks import models
from edge_ids.report.tables import as_markdown, number
from tests.sensor.namespaces import EDGE_IDS, INTERFACE, Running, connected


def resident_mb(pid):
    return int(re.search(r"VmRSS:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1024


def cpu_seconds(pid):
    ticks = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")


def measure(cable, bundle, count, per_second):
    command = [*cable.inside(cable.receiver), *EDGE_IDS, "watch", "--model", bundle, "--interface", INTERFACE]
    with Running(command) as watch, ThreadPoolExecutor(1) as pool:
        watch.wait_for("Watching")
        pid, memory = watch.process.pid, []
        idle = cpu_seconds(pid)
        sending = pool.submit(cable.flood, count, per_second)
        while not wait([sending], timeout=1).done:
            memory.append(resident_mb(pid))
        began, ended = sending.result()
        cpu, (alerted, alert) = cpu_seconds(pid) - idle, watch.next_alert()
        frames, dropped = watch.stop()
    return [
        f"{count:,}",
        number(count / (ended - began)),
        f"{frames:,}",
        f"{dropped:,}",
        number(alerted - began if alert else None),
        number(cpu),
        f"{memory[1]:.0f}, {max(memory):.0f}",
    ]


def main():
    table = [["Sent", "A second", "Read", "Dropped", "First alert, s", "CPU, s", "MB after 2 s, at most"]]
    with tempfile.TemporaryDirectory() as scratch, connected(Path(scratch)) as cable:
        for count, per_second in ((1_000_000, 100_000), (10_000_000, 0)):  # 0 is the sender's limit
            table.append(measure(cable, models.sensor_bundle(), count, per_second))
    print(as_markdown(table))


if __name__ == "__main__":
    main()

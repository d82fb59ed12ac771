"""The medians of test_predict.py as one table: python -m benchmarks.batches"""

import json
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

from edge_ids.report.tables import as_markdown, number


def main():
    with tempfile.NamedTemporaryFile() as output:
        options = [f"--benchmark-json={output.name}", "--benchmark-max-time=0.4", "--benchmark-warmup=on"]
        suite = Path(__file__).with_name("test_predict.py")
        subprocess.run([sys.executable, "-m", "pytest", suite, *options], check=True, stdout=sys.stderr)
        runs = json.load(output)["benchmarks"]
    times = defaultdict(dict)
    for run in runs:
        route, count = run["params"]["route"], run["params"]["count"]
        times[route][count] = 1e6 * run["stats"]["median"] / count
    counts = sorted({run["params"]["count"] for run in runs})
    rows = ([route, *(number(row.get(count)) for count in counts)] for route, row in times.items())
    print(as_markdown([["µs a row, in a batch of", *(f"{count:,}" for count in counts)], *rows]))


if __name__ == "__main__":
    main()

"""Our Pi bundle beside the stock routes on the same weights: python -m benchmarks.peers"""

import statistics
import time

import click
import numpy as np

from benchmarks import models
from benchmarks.a72 import count_instructions
from benchmarks.routes import open_route
from benchmarks.stock import stock_models
from edge_ids import Detector
from edge_ids.report.tables import as_markdown, number, percent

ARCHITECTURES = ("compact", "dual-head", "stacked")
OURS = "edge-ids"
ROUNDS = 30
TURN_SECONDS = 0.01


def us_per_row(routes, rows, count):
    """The routes take short turns, so that a change in the machine's speed falls on all alike."""
    batches = [rows[start : start + count] for start in range(0, 4096, count)]
    times = {key: [] for key in routes}
    for _ in range(ROUNDS):
        for key, predict in routes.items():
            predict(batches[0])  # the turn before has emptied the cache
            calls, start = 0, time.thread_time()
            while time.thread_time() - start < TURN_SECONDS:
                for _ in range(50 if count == 1 else 1):
                    predict(batches[calls % len(batches)])
                    calls += 1
            times[key].append(1e6 * (time.thread_time() - start) / calls / count)
    return {key: statistics.median(values) for key, values in times.items()}


def print_ratios(costs):
    table = [
        ["Best stock route ÷ ours", "Batch", *ARCHITECTURES, "Geometric mean", "Either paper's ÷ compact"]
    ]
    for (measure, count), cost in costs.items():
        best = {
            a: min(c for (arch, name), c in cost.items() if arch == a and name != OURS) for a in ARCHITECTURES
        }
        ratios = [best[arch] / cost[arch, OURS] for arch in ARCHITECTURES]
        ratios += [
            statistics.geometric_mean(ratios),
            min(best["dual-head"], best["stacked"]) / cost["compact", OURS],
        ]
        table.append([measure, str(count), *(f"{ratio:.2f}" for ratio in ratios)])
    print(as_markdown(table))


@click.command()
@click.option("--a72/--no-a72", default=True, help="Count Cortex-A72 instructions too.")
def main(a72):
    folders = {arch: models.architecture("unsw-nb15", arch) for arch in ARCHITECTURES}
    references = {arch: Detector.load(folder) for arch, folder in folders.items()}
    test = models.held_out("unsw-nb15", folders["compact"])
    chosen = np.random.default_rng(0).permutation(len(test.rows))[:16384]
    rows, labels = test.rows[chosen], test.labels[chosen]
    np.save(models.WORK / "rows.npy", rows)
    costs = {}
    for count in (1, 256):
        paths = {}
        for arch, folder in folders.items():
            bundle = models.bundle(folder, "rpi4")
            for name, path in {OURS: bundle, **stock_models(folder, count)}.items():
                paths[arch, name] = (path, bundle, folder)
        routes = {key: open_route(*its_paths, count) for key, its_paths in paths.items()}
        times = costs["x86 time", count] = us_per_row(routes, rows, count)
        instructions = {}
        if a72:
            job = {"count": count, "calls": 20 if count == 1 else 1, "rows": str(models.WORK / "rows.npy")}
            counted = count_instructions([{**job, "paths": list(map(str, p))} for p in paths.values()])
            instructions = costs["A72 instructions", count] = dict(zip(paths, counted, strict=True))
        table = [
            ["Model", f"Route, batch {count}", "µs a row", "A72 instructions a row", "Accuracy", "Agreement"]
        ]
        for key, predict in routes.items():
            verdicts = np.concatenate([predict(rows[i : i + count]) for i in range(0, len(rows), count)])
            shares = (np.mean(verdicts == truth) for truth in (labels, references[key[0]].predict(rows)))
            table.append([*key, number(times[key]), number(instructions.get(key)), *map(percent, shares)])
        print(as_markdown(table), end="\n\n", flush=True)
    print_ratios(costs)


if __name__ == "__main__":
    main()

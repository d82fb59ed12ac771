"""A paper's figures beside ours, as Markdown with plots."""

import re
from collections import defaultdict
from pathlib import Path
from typing import Any

from edge_ids.figures.plots import write_plots
from edge_ids.papers.published import Paper
from edge_ids.report.tables import (
    NOT_MEASURED,
    QUALITY_FIGURES,
    Table,
    as_markdown,
    class_table,
    markdown_text,
    percent,
)

_NAMES = {
    **QUALITY_FIGURES,
    "loss": "Loss",
    **{f"weighted_{name}": f"Weighted {name}" for name in ("precision", "recall")},
    "weighted_f1": "Weighted F1",
}
Record = dict[str, Any]


def comparison_tables(paper: Paper, records: list[Record]) -> dict[str, Table]:
    """One table for each data set and part: the paper's row, then ours under each protocol."""
    parts: dict[str, dict[str, list[Record]]] = defaultdict(lambda: defaultdict(list))
    for record in records:
        parts[f"{record['data_set']}, {record['part']}"][record["model"]].append(record)
    tables = {}
    for title, models in parts.items():
        table = [
            ["Model", "Run", *(_NAMES[figure] for figure in paper.figures), "Accuracy against the paper"]
        ]
        for model, runs in models.items():
            printed, stages = runs[0]["printed"], ", ".join(map(str, runs[0]["stages"]))
            source = f"as printed (experiment {stages})" if stages else "as printed"
            table.append([model, source, *_cells(paper, printed), ""])
            for run in runs:
                gap = 100 * (run["quality"]["accuracy"] - printed["accuracy"])
                table.append(
                    [
                        "",
                        f"ours, {run['protocol']}",
                        *_cells(paper, run["quality"]),
                        f"{gap:+.2f}{', a miss' * (gap < 0)}",
                    ]
                )
        for run in next(iter(models.values())):
            always = {"accuracy": run["quality"]["attack_share"], "fpr": 1.0}
            table.append(['always "attack"', run["protocol"], *_cells(paper, always), ""])
        tables[title] = table
    return tables


def write_comparison(folder: Path, paper: Paper, records: list[Record]) -> None:
    parts = [
        f"# {paper.title}",
        "Every figure of ours is from the float model on this machine, at a threshold of 0.5.",
    ]
    for title, table in comparison_tables(paper, records).items():
        parts += [f"## {title}", as_markdown(table)]
    parts.append("## Each run")
    for record in records:
        title = ", ".join(record[key] for key in ("data_set", "model", "protocol", "part"))
        prefix = re.sub(r"\W+", "-", title.lower()).strip("-") + "-"
        plots = write_plots(folder, record["quality"], record["history"], record["model"], prefix)
        parts += [
            f"### {title}",
            f"{record['features']} features and {record['training_rows']:,} training rows, from "
            f"{markdown_text(', '.join(record['files']))}.",
            as_markdown(class_table(record["quality"])),
            " ".join(f"![{name.removeprefix(prefix).removesuffix('.png')}]({name})" for name in plots),
        ]
    (folder / "report.md").write_text("\n\n".join(parts) + "\n", encoding="utf-8")


def _cells(paper: Paper, figures: dict[str, Any]) -> list[str]:
    return [
        NOT_MEASURED
        if name not in figures
        else f"{figures[name]:.3f}"
        if name == "loss"
        else percent(figures[name])
        for name in paper.figures
    ]

"""Train a grid of settings and seeds, and write the table.

    python tools/ablate.py tools/grids/layers.yaml --output log/layers [train's flags and keys]

Run the same command again to continue after an interruption, or to add rows and seeds.
A grid has a `recipe`, `seeds`, and `rows`: each row's name and the keys that it changes.
"""

import argparse
import json
import re
import statistics
import sys
import time
from dataclasses import dataclass
from pathlib import Path

from torchreid_msga.cli.train import add_run_flags, overrides_from
from torchreid_msga.config import DEFAULTS, Config, convert, flatten
from torchreid_msga.config.yaml_text import parse_yaml
from torchreid_msga.engine.run_folder import RunFolder
from torchreid_msga.errors import UserError
from torchreid_msga.experiment import Experiment, resolve
from torchreid_msga.files import Kind, starts_like, write_text

FREE_TO_CHANGE = ("data.root", "data.save_dir", "data.workers", "use_gpu", "train.print_freq")
NOTE = Kind("a run's note", starts_like(r'^\{\s+"asked"'))
TABLE = Kind("a table of ablations", starts_like(r"^\| Row \| Seeds \|"))


@dataclass(frozen=True)
class Run:
    row: str
    settings: Config

    @property
    def folder(self) -> RunFolder:
        return RunFolder(self.settings["data.save_dir"])

    def _read(self, name: str) -> dict:
        path = self.folder.path / name
        return json.loads(path.read_text(encoding="utf-8")) if path.exists() else {}

    @property
    def asked(self) -> Config:
        return {key: value for key, value in self.settings.items() if key not in FREE_TO_CHANGE}

    def check(self) -> None:
        """Refuse settings that cannot work, or that differ from those of the run in this folder."""
        resolve(self.settings)
        before = self._read("ablation.json").get("asked", self.asked)
        if changed := sorted(key for key in before | self.asked if before.get(key) != self.asked.get(key)):
            raise UserError(
                f"{self.folder.path} was run with another {changed[0]}. Rename the row or change --output."
            )

    def _note(self, seconds: float) -> None:
        write_text(
            self.folder.path / "ablation.json",
            NOTE,
            json.dumps({"asked": self.asked, "seconds": seconds}, indent=2),
        )

    def train(self) -> None:
        seconds, start = self._read("ablation.json").get("seconds", 0), time.monotonic()
        experiment = Experiment(self.settings | {"model.resume": "auto"})
        try:
            self._note(seconds)
            experiment.run()
        finally:
            seconds += time.monotonic() - start
            self._note(seconds)

    def figures(self) -> dict[str, float]:
        """The last epoch's scores in percent, and the minutes that the run took with its tests."""
        validation = self._read("history.json")[-1].get("val_mAP")
        figures = {} if validation is None else {"Validation mAP": 100 * validation}
        for name, scores in self._read("results.json").items():
            figures |= {f"{name} mAP": 100 * scores["mAP"], f"{name} Rank-1": 100 * scores["rank1"]}
        return figures | {"Minutes": self._read("ablation.json")["seconds"] / 60}


def plan(args: argparse.Namespace) -> list[Run]:
    """Every row with the first seed, then with the second, so that a cut-off grid is still comparable."""
    grid = parse_yaml(args.grid.read_bytes(), args.grid)
    rows = grid.get("rows") if isinstance(grid, dict) else None
    if not (rows and isinstance(rows, dict) and all(isinstance(keys or {}, dict) for keys in rows.values())):
        raise UserError(f"{args.grid} needs `rows`, such as `no graph: {{msga.layers: 0}}`.")
    if unknown := grid.keys() - {"recipe", "seeds", "rows"}:
        raise UserError(f"{args.grid} has `{unknown.pop()}`. A grid holds only recipe, seeds and rows.")
    folders = {row: re.sub(r"[^\w.+-]+", "_", str(row).lower()).lstrip(".") for row in rows}
    if len(set(folders.values())) < len(rows):
        raise UserError(f"Two rows of {args.grid} differ only in case or punctuation. Rename one.")

    args.config_file = args.config_file or grid.get("recipe", "")
    shared, runs = overrides_from(args).settings(DEFAULTS), []
    for seed in dict.fromkeys(convert("seeds", args.seeds or grid.get("seeds", 1), {"seeds": [1]})):
        for row, keys in rows.items():
            own = {key: convert(key, value, DEFAULTS) for key, value in flatten(keys or {}).items()}
            place = {"train.seed": seed, "data.save_dir": str(args.output / folders[row] / f"seed-{seed}")}
            runs.append(Run(str(row), shared | own | place))
    return runs


def table(runs: list[Run]) -> str:
    """Markdown, with the mean and sample standard deviation over each row's finished seeds."""
    rows: dict[str, list[dict[str, float]]] = {run.row: [] for run in runs}
    for run in runs:
        if run.folder.finished_epochs():
            rows[run.row].append(run.figures())
    columns = list(dict.fromkeys(name for seeds in rows.values() for figures in seeds for name in figures))

    def cell(seeds: list[dict[str, float]], column: str) -> str:
        values = [figures[column] for figures in seeds if column in figures]
        spread = f" ± {statistics.stdev(values):.1f}" if values[1:] else ""
        return f"{statistics.mean(values):.1f}{spread}" if values else ""

    lines = [["Row", "Seeds", *columns], ["---"] * (2 + len(columns))]
    for row, seeds in rows.items():
        lines.append([row.replace("|", r"\|"), str(len(seeds)), *(cell(seeds, name) for name in columns)])
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("grid", type=Path, help="a YAML file, such as those in tools/grids")
    parser.add_argument("--output", type=Path, required=True, help="the folder of the runs and table.md")
    parser.add_argument("--seeds", type=int, nargs="+", help="in place of the grid's")
    add_run_flags(parser)
    args = parser.parse_intermixed_args()
    try:
        runs = plan(args)
        for run in runs:
            run.check()
        for run in runs:
            if not run.folder.finished_epochs():
                run.train()
            write_text(args.output / "table.md", TABLE, table(runs))
    except (UserError, OSError) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit("error: Interrupted. Run the same command again to continue.")
    print(f"\n{table(runs)}\nSaved to {args.output / 'table.md'}")


if __name__ == "__main__":
    main()

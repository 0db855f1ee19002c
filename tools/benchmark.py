"""Time this package beside its baselines, and check that both give the same results.

    python tools/benchmark.py --upstream PATH/deep-person-reid [--only ROW ...] [--json FILE]

The rows are in benchmarks/, whose __init__.py says how to add one.
"""

import argparse
import json
import os
import platform
import sys
from pathlib import Path
from typing import Any

import torch
from benchmarks import Options, Row, find_rows
from benchmarks._measure import measure


def compare(topic: str, row: Row, options: Options) -> dict[str, Any]:
    """Measure both sides of a row. Ratios are the baseline's figure over ours."""
    ours, our_result = measure(topic, row, "ours", options)
    peer, peer_result = measure(topic, row, "peer", options)
    record: dict[str, Any] = {"row": row.name, "baseline": row.baseline, "target": row.target}
    record |= {"ours": ours, "peer": peer}
    if "seconds" in ours and "seconds" in peer:
        record["ratios"] = {key: peer[key] / ours[key] for key in ours if ours[key] and key in peer}
        if row.tolerance is not None:
            record["difference"] = float(row.difference(our_result, peer_result))
            record["agree"] = record["difference"] <= row.tolerance
    return record


def describe(record: dict[str, Any]) -> str:
    """Lay one row's record out for the terminal."""
    lines = [f"{record['row']}: against {record['baseline']}; target {record['target']}"]
    for part, unit in (("ours", ""), ("peer", ""), ("ratios", "x")):
        cells = (
            f"{key} {value}" if isinstance(value, str) else f"{key} {value:.5g}{unit}  ".ljust(22)
            for key, value in record.get(part, {}).items()
        )
        if part in record:
            lines.append(f"  {part:8}{''.join(cells).rstrip()}")
    if "agree" in record:
        lines.append(f"  results {'agree' if record['agree'] else 'DIFFER'} ({record['difference']:.1e})")
    return "\n".join(lines)


def main() -> int:
    """Run the chosen rows. The status is 1 if a side failed or two sides disagree."""
    from torchreid_msga.files import (
        Kind,
        starts_like,
        write_text,
    )  # not above: each side picks its own torchreid

    rows = find_rows()
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--only", nargs="+", choices=rows, metavar="ROW", help=f"of: {', '.join(rows)}")
    parser.add_argument("--quick", action="store_true", help="tiny sizes, to check that the rows run")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the figures here")
    parser.add_argument(
        "--upstream", type=Path, metavar="PATH", help="torchreid checkout, Cython ranker built"
    )
    parser.add_argument("--transreid", type=Path, metavar="PATH", help="TransReID checkout")
    parser.add_argument(
        "--features",
        type=Path,
        metavar="FILE",
        help="real features: an .npz of query, gallery, q_pids, g_pids, q_camids and g_camids",
    )
    parser.add_argument("--checkpoint", default=Options.checkpoint, help="the model of the `boxes` rows")
    args = parser.parse_args()
    for path in (args.upstream, args.transreid, args.features):
        if path and not path.exists():
            parser.error(f"{path} does not exist")
    if torch.device(args.device).type == "cuda" and not torch.cuda.is_available():
        parser.error("there is no GPU; use --device cpu")
    options = Options(args.device, args.quick, args.upstream, args.transreid, args.features, args.checkpoint)

    machine = {
        "device": args.device if args.device == "cpu" else torch.cuda.get_device_name(args.device),
        "cpus": os.cpu_count(),
        "threads": torch.get_num_threads(),
        "torch": torch.__version__,
        "python": platform.python_version(),
        "quick": args.quick,
    }
    print(", ".join(f"{key} {value}" for key, value in machine.items()))
    records = []
    for name in args.only or rows:
        records.append(compare(*rows[name], options))
        print(f"\n{describe(records[-1])}", flush=True)
        if args.json:
            kind = Kind("a benchmark's figures", starts_like(r'^\{\s+"machine": '))
            write_text(args.json, kind, json.dumps({"machine": machine, "rows": records}, indent=2) + "\n")
    return int(any("failed" in r["ours"] | r["peer"] or not r.get("agree", True) for r in records))


if __name__ == "__main__":
    sys.exit(main())

"""`data download` and `data check`."""

import argparse
from pathlib import Path

from ..data.check import check_splits
from ..data.datasets import load_splits
from ..data.download import DOWNLOADABLE, download_dataset
from ..errors import UserError


def add_commands(commands: argparse._SubParsersAction) -> None:
    data = commands.add_parser("data", help="download or check a data set")
    actions = data.add_subparsers(dest="action", required=True)

    download = actions.add_parser("download", help="show a published data set's terms and fetch it")
    download.add_argument("name", metavar="NAME", help=f"one of {', '.join(DOWNLOADABLE)}")
    download.add_argument("--root", type=Path, default="reid-data", help="where to (default: %(default)s)")
    download.add_argument("--url", help="a mirror of the set's zip or tar archive")
    download.set_defaults(run=_download)

    check = actions.add_parser("check", help="list counts, unreadable files, unmatched queries and leaks")
    check.add_argument("name", metavar="NAME", help="a data set's name, or your own as NAME=PATH")
    check.add_argument(
        "--root",
        type=Path,
        default="reid-data",
        help="the folder of data sets; for 'folder', your folder or CSV file (default: %(default)s)",
    )
    check.add_argument("--split-id", type=int, default=0, help="as the key data.split_id (default: 0)")
    check.set_defaults(run=_check)


def _download(args: argparse.Namespace) -> None:
    download_dataset(args.name, args.root, args.url)


def _check(args: argparse.Namespace) -> None:
    findings = check_splits(load_splits(args.name, args.root, need=(), split_id=args.split_id))
    print(findings, flush=True)
    if findings.faults:
        raise UserError(
            f"Data set '{findings.splits.name}' has {', '.join(findings.faults)}. Mend what is listed above."
        )

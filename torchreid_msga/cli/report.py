"""`explain`, `occlusion` and `compare`."""

import argparse
from pathlib import Path

from ..config import DEFAULTS, Overrides
from ..errors import UserError
from ..report.comparison import compare_occlusion
from ..report.explain import explain
from ..report.models_table import compare
from .arguments import CHECKPOINT_HELP, Once, add_checkpoint, add_device, add_model_name


def add_commands(commands: argparse._SubParsersAction) -> None:
    explain = commands.add_parser("explain", help="draw what a model looks at in some images")
    add_checkpoint(explain)
    explain.add_argument(
        "images", metavar="IMAGE", type=Path, nargs="+", help="person crops, or folders of them"
    )
    explain.add_argument(
        "--patch",
        metavar=("ROW", "COL"),
        type=int,
        nargs=2,
        help="whose neighbours to show, from 0 at the top left (default: a patch on the chest)",
    )
    add_model_name(explain)
    explain.set_defaults(run=_explain)

    occlusion = commands.add_parser("occlusion", help="plot mAP against the hidden share of the query")
    occlusion.add_argument("checkpoints", metavar="CHECKPOINT", nargs="+", help=CHECKPOINT_HELP)
    occlusion.add_argument(
        "-t",
        "--target",
        metavar="NAME",
        required=True,
        action=Once,
        help="a data set, or your own as NAME=PATH",
    )
    occlusion.add_argument(
        "--queries", metavar="N", type=int, default=500, help="how many to sample (default: %(default)s)"
    )
    occlusion.set_defaults(run=_occlusion)

    compare = commands.add_parser("compare", help="score several models on several data sets, in one table")
    compare.add_argument("models", metavar="MODEL", nargs="+", help=CHECKPOINT_HELP)
    compare.add_argument(
        "-t", "--targets", metavar="NAME", nargs="+", action=Once, help="data sets, or your own as NAME=PATH"
    )
    compare.add_argument(
        "--config-file", default="", help="a YAML file with data.sets, data.targets or data.root"
    )
    compare.set_defaults(run=_compare)

    for parser in (occlusion, compare):
        parser.add_argument("--root", metavar="DIR", help="as for test (default: reid-data)")
        parser.add_argument(
            "--model",
            metavar="NAME",
            nargs="+",
            action="extend",
            default=[],
            help="the models of torchreid's own checkpoints: one name for them all, or one each",
        )
    for name, parser in (("explain", explain), ("occlusion", occlusion), ("compare", compare)):
        parser.add_argument("--output", metavar="DIR", type=Path, default=name, help="(default: %(default)s)")
        add_device(parser)


def _explain(args: argparse.Namespace) -> None:
    patch = args.patch and tuple(args.patch)
    page = explain(
        args.checkpoint, args.images, args.output, patch=patch, model=args.model, device=args.device
    )
    print(f"Wrote {page}")


def _occlusion(args: argparse.Namespace) -> None:
    options = {"models": args.model, "queries": args.queries, "device": args.device}
    page = compare_occlusion(
        args.checkpoints, args.target, args.root or DEFAULTS["data.root"], args.output, **options
    )
    print(f"Wrote {page}")


def _compare(args: argparse.Namespace) -> None:
    given = Overrides(args.config_file, args.root, targets=args.targets).settings()
    if "data.targets" not in given:
        raise UserError("Name the data sets to score on, with -t.")
    root, sets = ((DEFAULTS | given)[key] for key in ("data.root", "data.sets"))
    compare(
        args.models,
        given["data.targets"],
        args.output,
        root=root,
        sets=sets,
        names=args.model,
        device=args.device,
    )

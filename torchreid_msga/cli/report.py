"""`explain` and `occlusion`."""

import argparse
from pathlib import Path


def add_commands(commands: argparse._SubParsersAction) -> None:
    explain = commands.add_parser("explain", help="draw what a model looks at in some images")
    explain.add_argument("checkpoint", metavar="CHECKPOINT", type=Path)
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
    explain.add_argument("--model", metavar="NAME", help="for torchreid's own checkpoints, e.g. osnet_x1_0")
    explain.set_defaults(run=_explain)

    occlusion = commands.add_parser("occlusion", help="plot mAP against the hidden share of the query")
    occlusion.add_argument("checkpoints", metavar="CHECKPOINT", type=Path, nargs="+")
    occlusion.add_argument(
        "-t", "--target", metavar="NAME", required=True, help="a data set; 'folder' for your own"
    )
    occlusion.add_argument(
        "--root", metavar="DIR", default="reid-data", help="as for test (default: %(default)s)"
    )
    occlusion.add_argument(
        "--model",
        metavar="NAME",
        nargs="+",
        action="extend",
        default=[],
        help="the models of torchreid's own checkpoints: one name for them all, or one each",
    )
    occlusion.add_argument(
        "--queries", metavar="N", type=int, default=500, help="how many to sample (default: %(default)s)"
    )
    occlusion.set_defaults(run=_occlusion)

    for name, parser in (("explain", explain), ("occlusion", occlusion)):
        parser.add_argument("--output", metavar="DIR", type=Path, default=name, help="(default: %(default)s)")
        parser.add_argument(
            "--device", metavar="D", help="cpu, cuda or cuda:N (default: a GPU if there is one)"
        )


def _explain(args: argparse.Namespace) -> None:
    from ..report.explain import explain

    patch = args.patch and tuple(args.patch)
    page = explain(
        args.checkpoint, args.images, args.output, patch=patch, model=args.model, device=args.device
    )
    print(f"Wrote {page}")


def _occlusion(args: argparse.Namespace) -> None:
    from ..report.comparison import compare_occlusion

    options = {"models": args.model, "queries": args.queries, "device": args.device}
    print(f"Wrote {compare_occlusion(args.checkpoints, args.target, args.root, args.output, **options)}")

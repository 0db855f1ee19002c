"""`embed`, `index`, `search` and `export`."""

import argparse
import sys
from contextlib import redirect_stdout
from pathlib import Path

from ..checkpoint.sharing import export_checkpoint
from ..data.images import PICTURE
from ..errors import UserError
from ..files import check_replaceable, write_text
from ..inference import Extractor, Gallery, embed_folder, export_onnx, update_index
from ..inference.export import PIXELS
from ..inference.indexing import extractor_for
from ..inference.queries import describe_queries
from ..inference.results import FORMATS, RESULTS
from ..report.search import PICTURE_MATCHES, PICTURE_QUERIES, draw_results
from .arguments import add_checkpoint, add_device, add_model_name

_LISTED = 20  # unreadable files named by one run


def add_commands(commands: argparse._SubParsersAction) -> None:
    embed = commands.add_parser("embed", help="write the features and paths of a folder's images")
    index = commands.add_parser("index", help="build or update the searchable index of a folder")
    search = commands.add_parser("search", help="find the images in an index that match yours")
    export = commands.add_parser(
        "export", help="write a checked .onnx file, or a .pth or .safetensors file to share"
    )

    for parser, output in ((embed, "features.npz"), (index, "gallery.db"), (export, "model.onnx")):
        add_checkpoint(parser)
        parser.add_argument(
            "--output", type=Path, default=output, metavar="FILE", help="default: %(default)s"
        )
    for parser in (embed, index):
        parser.add_argument("folder", type=Path, metavar="FOLDER", help="person crops, at any depth")
        parser.add_argument("--batch-size", type=int, metavar="N", help="default: 128 on a GPU, 16 on a CPU")
    export.add_argument(
        "--int8", action="store_true", help="8-bit: smaller, and faster on a CPU (MSGA models)"
    )
    export.add_argument("--visibility", action="store_true", help=".onnx: also output how much is in sight")
    export.add_argument(
        "--pixels",
        choices=PIXELS,
        default="imagenet",
        help=".onnx: normalised input, or 0 to 1 as Ultralytics gives",
    )
    export.add_argument(
        "--rank",
        type=int,
        default=0,
        metavar="N",
        help=".safetensors: store only a difference of this mean rank from the backbone",
    )

    search.add_argument("index", type=Path, metavar="INDEX")
    search.add_argument("queries", type=Path, nargs="+", metavar="IMAGE_OR_FOLDER")
    search.add_argument("--checkpoint", metavar="FILE", help="the model of an index that does not hold it")
    search.add_argument(
        "--top", type=int, default=10, metavar="K", help="matches for each query (default: 10)"
    )
    search.add_argument(
        "--threshold", type=_threshold, metavar="X", help="the least similarity of a match, or auto"
    )
    search.add_argument(
        "--pool", action="store_true", help="take each folder for one person, and so one query"
    )
    search.add_argument("--format", choices=FORMATS, help="default: by --output's ending, or else table")
    search.add_argument("--output", type=Path, metavar="FILE", help="write here, not to standard output")
    search.add_argument(
        "--picture", type=Path, metavar="FILE", help="also draw the matches, e.g. matches.png"
    )
    search.add_argument(
        "--rerank", action="store_true", help="reorder the nearest by k-reciprocal neighbours"
    )

    for parser in (embed, index, search):
        add_device(parser)
    for parser, run in ((embed, _embed), (index, _index), (search, _search), (export, _export)):
        add_model_name(parser)
        parser.set_defaults(run=run)


def _threshold(text: str) -> float | str:
    return text if text == "auto" else float(text)


def _embed(args: argparse.Namespace) -> None:
    extractor = Extractor(args.checkpoint, args.device, args.model, args.batch_size)
    print(
        f"Wrote the features of {embed_folder(extractor, args.folder, args.output):,} images to {args.output}"
    )


def _index(args: argparse.Namespace) -> None:
    extractor = extractor_for(args.output, args.checkpoint, args.device, args.model, args.batch_size)
    update = update_index(extractor, args.folder, args.output)
    print(
        f"{args.output} holds {update.added + update.unchanged + update.out_of_reach:,} images: "
        f"{update.added:,} new or changed, {update.unchanged:,} unchanged, {update.removed:,} removed",
        flush=True,
    )
    problems = [
        *update.unreadable,
        *(f"{link} is a link or mount with nothing behind it." for link in update.broken_links),
    ]
    if problems:
        kept = f" {update.out_of_reach:,} earlier entries are kept until those are back or deleted." * bool(
            update.out_of_reach
        )
        heading = (
            f"The index is saved, but some files are unreadable or out of reach ({len(problems):,}).{kept}"
        )
        raise UserError("\n".join(map(str, [heading, *problems[:_LISTED]])))


def _search(args: argparse.Namespace) -> None:
    output, picture = (path and path.expanduser() for path in (args.output, args.picture))
    for path, kind in ((output, RESULTS), (picture, PICTURE)):
        if path:
            check_replaceable(path, kind)
    with redirect_stdout(sys.stderr):
        gallery = Gallery(args.index, args.checkpoint, args.device, args.model)
        if not gallery.about.folder.is_dir():
            print(f"The images are no longer in {gallery.about.folder}. Run `index` on their new folder.")
        queries, features = describe_queries(gallery.extractor, args.queries, pool=args.pool)
        results = list(
            zip(
                queries,
                gallery.search_features(features, args.top, rerank=args.rerank, threshold=args.threshold),
            )
        )

    ending = output.suffix[1:].lower() if output else ""
    text = FORMATS.get(args.format or ending, FORMATS["table"])(results)
    if output:
        write_text(output, RESULTS, text)
    else:
        print(text, end="", flush=True)
    if picture:
        draw_results(results, picture)
        if len(results) > PICTURE_QUERIES or max(len(hits) for _, hits in results) > PICTURE_MATCHES:
            note = f"shows only the first {PICTURE_QUERIES} queries and {PICTURE_MATCHES} matches of each"
            print(picture, note, file=sys.stderr)


def _export(args: argparse.Namespace) -> None:
    suffix = args.output.suffix
    if suffix not in (".onnx", ".pth", ".safetensors"):
        raise UserError(
            f"The name says the format, so {args.output} must end in .onnx, .pth or .safetensors."
        )
    if args.rank if suffix == ".onnx" else args.visibility or args.pixels != "imagenet":
        raise UserError(
            "--visibility and --pixels are for an .onnx file, and --rank for a .safetensors file."
        )
    if suffix != ".onnx":
        export_checkpoint(args.checkpoint, args.output, model_name=args.model, int8=args.int8, rank=args.rank)
        return print(f"Wrote {args.output}, {args.output.expanduser().stat().st_size / 1e6:.1f} MB")
    print("Exporting and checking, which can take a minute", file=sys.stderr)
    options = {"int8": args.int8, "visibility": args.visibility, "pixels": args.pixels}
    found = export_onnx(args.checkpoint, args.output, model_name=args.model, **options)
    print(f"Wrote {args.output}. In ONNX Runtime its features lie within {found.worst:.2g} of PyTorch's.")

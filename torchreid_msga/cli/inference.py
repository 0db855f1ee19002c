"""`embed`, `index`, `search` and `export`."""

import argparse
import sys
from contextlib import redirect_stdout
from pathlib import Path

from ..errors import UserError
from ..files import atomic_path
from ..inference import Extractor, Gallery, embed_folder, export_onnx, update_index
from ..inference.inputs import image_files
from ..inference.results import FORMATS, PICTURE_MATCHES, PICTURE_QUERIES, draw_results

_LISTED = 20  # unreadable files named by one run


def add_commands(commands: argparse._SubParsersAction) -> None:
    embed = commands.add_parser("embed", help="write the features and paths of a folder's images")
    index = commands.add_parser("index", help="build or update the searchable index of a folder")
    search = commands.add_parser("search", help="find the images in an index that match yours")
    export = commands.add_parser("export", help="write a checked ONNX file for trackers")

    for parser, output in ((embed, "features.npz"), (index, "gallery.db"), (export, "model.onnx")):
        parser.add_argument("checkpoint", type=Path, metavar="CHECKPOINT")
        parser.add_argument(
            "--output", type=Path, default=output, metavar="FILE", help="default: %(default)s"
        )
    for parser in (embed, index):
        parser.add_argument("folder", type=Path, metavar="FOLDER", help="person crops, at any depth")
        parser.add_argument("--batch-size", type=int, metavar="N", help="default: 128 on a GPU, 16 on a CPU")
    export.add_argument(
        "--int8", action="store_true", help="8-bit: smaller, and faster on a CPU (MSGA models)"
    )

    search.add_argument("index", type=Path, metavar="INDEX")
    search.add_argument("queries", type=Path, nargs="+", metavar="IMAGE_OR_FOLDER")
    search.add_argument("--checkpoint", type=Path, metavar="FILE", help="the index's model, if it has moved")
    search.add_argument(
        "--top", type=int, default=10, metavar="K", help="matches for each query (default: 10)"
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
        parser.add_argument("--device", help="cpu, cuda or cuda:N (default: the GPU if there is one)")
    for parser, run in ((embed, _embed), (index, _index), (search, _search), (export, _export)):
        parser.add_argument(
            "--model", metavar="NAME", help="for torchreid's own checkpoints, e.g. osnet_x1_0"
        )
        parser.set_defaults(run=run)


def _extractor(args: argparse.Namespace) -> Extractor:
    return Extractor(args.checkpoint, args.device, args.model, args.batch_size)


def _embed(args: argparse.Namespace) -> None:
    count = embed_folder(_extractor(args), args.folder, args.output)
    print(f"Wrote the features of {count:,} images to {args.output}")


def _index(args: argparse.Namespace) -> None:
    update = update_index(_extractor(args), args.folder, args.output)
    print(
        f"{args.output} holds {update.added + update.unchanged:,} images: {update.added:,} new or changed, "
        f"{update.unchanged:,} unchanged, {update.removed:,} removed",
        flush=True,
    )
    if update.unreadable:
        heading = f"The index is saved without the unreadable files ({len(update.unreadable):,}), among them:"
        raise UserError("\n".join(map(str, [heading, *update.unreadable[:_LISTED]])))


def _search(args: argparse.Namespace) -> None:
    output, queries = args.output and args.output.expanduser(), image_files(args.queries)
    with redirect_stdout(sys.stderr):
        gallery = Gallery(args.index, args.checkpoint, args.device, args.model)
        inputs = {path.resolve() for path in (gallery.index, gallery.extractor.checkpoint, *queries)}
        for target in filter(None, (output, args.picture)):
            if target.expanduser().resolve() in inputs:
                raise UserError(f"{target} is an input of this search. Write to another file.")
        if not gallery.about.folder.is_dir():
            print(f"The images are no longer in {gallery.about.folder}. Run `index` on their new folder.")
        results = list(zip(queries, gallery.search(queries, args.top, rerank=args.rerank)))

    ending = output.suffix[1:].lower() if output else ""
    text = FORMATS.get(args.format or ending, FORMATS["table"])(results)
    if output:
        with atomic_path(output) as scratch:
            scratch.write_text(text, encoding="utf-8")
    else:
        print(text, end="", flush=True)
    if args.picture:
        draw_results(results, args.picture)
        if len(results) > PICTURE_QUERIES or len(results[0][1]) > PICTURE_MATCHES:
            note = f"shows only the first {PICTURE_QUERIES} queries and {PICTURE_MATCHES} matches of each"
            print(args.picture, note, file=sys.stderr)


def _export(args: argparse.Namespace) -> None:
    print("Exporting and checking, which can take a minute", file=sys.stderr)
    found = export_onnx(args.checkpoint, args.output, model_name=args.model, int8=args.int8)
    print(f"Wrote {args.output}. In ONNX Runtime its features lie within {found.worst:.2g} of PyTorch's.")

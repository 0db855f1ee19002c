"""Reading real occluders: transparent PNGs, photos with COCO or YOLO outlines, and plain photos."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageDraw, ImageOps

from ..errors import UserError
from .images import list_images, read_image
from .transforms.cutouts import SIDE, Cutouts

MOST = 4096  # objects, and photos, from each source: 150 MB of objects on the device
SMALLEST = 48  # pixels along an object's longer side
LEAST_FILL = 0.12  # of its square; a thinner object hides next to nothing

Polygons = list[list[float]]  # one object's outlines, as x1, y1, x2, y2, ...


def read_occluders(sources: Sequence[str]) -> Cutouts:
    """The bank for `msga.occluder_files`: each source is a folder or a COCO instances file."""
    objects: list[Image.Image] = []
    photos: list[Image.Image] = []
    for source in (Path(source).expanduser() for source in sources):
        found: dict[str, list[Image.Image]] = {"RGBA": [], "RGB": []}
        for image in _from_folder(source) if source.is_dir() else _from_coco(source):
            if small := _squared(image):
                found[image.mode].append(small)
            if max(map(len, found.values())) >= MOST:
                break
        if not any(found.values()):
            raise UserError(
                f"{source} holds no photo or cut-out of {SMALLEST} pixels or more. Check msga.occluder_files."
            )
        objects += found["RGBA"]
        photos += found["RGB"]
    banks = (
        np.stack([np.asarray(i).transpose(2, 0, 1) for i in kind]) if kind else None
        for kind in (objects, photos)
    )
    return Cutouts(*(None if bank is None else torch.from_numpy(bank) for bank in banks))


def _squared(image: Image.Image) -> Image.Image | None:
    if image.mode == "RGB":
        return ImageOps.fit(image, (SIDE, SIDE))
    left, top, right, bottom = image.getchannel("A").getbbox() or (0, 0, 0, 0)
    if (side := max(right - left, bottom - top)) < SMALLEST:
        return None
    x, y = (left + right - side) // 2, (top + bottom - side) // 2
    bands = image.crop((x, y, x + side, y + side)).split()  # resized apart, so that no dark fringe forms
    square = Image.merge("RGBA", [band.resize((SIDE, SIDE), Image.Resampling.BILINEAR) for band in bands])
    return square if np.asarray(square)[..., 3].mean() >= 255 * LEAST_FILL else None


def _cut(photo: Image.Image, objects: list[Polygons]) -> Iterator[Image.Image]:
    for polygons in objects:
        alpha = Image.new("L", photo.size)
        for polygon in polygons:
            ImageDraw.Draw(alpha).polygon(polygon, fill=255)
        yield Image.merge("RGBA", [*photo.split(), alpha])


def _from_folder(folder: Path) -> Iterator[Image.Image]:
    """A photo under `images/` has its outlines, if any, in YOLO's text file of that name under `labels/`."""
    for path in list_images(folder):
        image = read_image(path, alpha=True)
        labels = Path("/labels/".join(path.absolute().as_posix().rsplit("/images/", 1))).with_suffix(".txt")
        if image.mode == "RGB" and labels.is_file():
            try:
                rows = [np.array(line.split()[1:], float) for line in labels.read_text().splitlines()]
                outlines = [
                    [(row.reshape(-1, 2) * image.size).ravel().tolist()] for row in rows if len(row) > 4
                ]
            except ValueError as error:
                raise UserError(
                    f"{labels} does not hold YOLO outlines ({error}). Mend or remove it."
                ) from error
            yield from _cut(image, outlines)
        else:
            yield image


def _from_coco(file: Path) -> Iterator[Image.Image]:
    """Its photos lie beside it, or as COCO ships them: `annotations/instances_NAME.json` and `NAME/`."""
    try:
        content = json.loads(file.read_bytes())
        names = {image["id"]: image["file_name"] for image in content["images"]}
        outlines = defaultdict(list)
        for annotation in content["annotations"]:
            if isinstance(annotation["segmentation"], list):  # crowds come run-length encoded
                outlines[names[annotation["image_id"]]].append(annotation["segmentation"])
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise UserError(
            f"{file} is not a folder or a COCO file of instances with outlines ({error!r}). Check "
            "msga.occluder_files."
        ) from error
    split = file.stem.rpartition("_")[2]
    folders = [
        top / sub
        for top in (file.parent, file.parent.parent)
        for sub in ("", "images", split, f"images/{split}")
    ]
    for name, objects in outlines.items():
        path = next((folder / name for folder in folders if (folder / name).is_file()), file.parent / name)
        yield from _cut(read_image(path), objects)

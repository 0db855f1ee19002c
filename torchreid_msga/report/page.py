"""Filling a template to make a page that holds its own pictures."""

import base64
import io
from pathlib import Path
from typing import Any

from PIL import Image

from ..files import Kind, starts_like, write_text
from .occlusion import SHARES

PAGE = Kind("a page", starts_like('<p class="brand">torchreid-msga</p>', within=1 << 14))


def data_url(picture: Image.Image, lossless: bool = False) -> str:
    """`picture` as the `src` of an image."""
    file = io.BytesIO()
    picture.save(file, "WEBP", lossless=lossless, quality=25 if lossless else 80, method=2)
    return "data:image/webp;base64," + base64.b64encode(file.getvalue()).decode()


def write_page(path: Path, template: str = "", **values: Any) -> Path:
    """Write `path` from a `template`, by default of the same name. All `values` are escaped."""
    import jinja2

    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, ""),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.globals["shares"] = SHARES
    templates.filters |= {
        "data_url": data_url,
        "percent": "{:.1%}".format,
        "rate": lambda share: f"{100 * share:g}%",
        "number": "{:,}".format,
    }
    text = templates.get_template(template or path.name).render(values)
    write_text(path, PAGE, text)
    return path

import io
import struct
import zlib

import cv2
import numpy as np
import pytest
import torch
import torchreid
from PIL import Image

from torchreid_msga.data.images import list_images, read_image, resize_to_bytes, to_rgb, unreadable
from torchreid_msga.errors import UserError

RGB = np.random.default_rng(0).integers(0, 256, (48, 24, 3), dtype=np.uint8)
GREY = RGB[..., 0]
GREY_AS_RGB = np.stack([GREY] * 3, axis=-1)


@pytest.mark.parametrize("name", ["a.png", "a.TIF", "a.bmp", "é b.webp", "a_png_named.jpg"])
def test_lossless_formats_give_the_same_pixels(tmp_path, name):
    Image.fromarray(RGB).save(tmp_path / name, "PNG" if name.endswith("jpg") else None, lossless=True)
    assert np.array_equal(read_image(tmp_path / name), RGB)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("image", "name", "expected"),
    [
        (Image.fromarray(GREY), "grey.png", GREY_AS_RGB),
        (Image.fromarray(GREY).convert("LA"), "grey_alpha.png", GREY_AS_RGB),
        (Image.fromarray(GREY).convert("P"), "palette.png", GREY_AS_RGB),
        (Image.fromarray(RGB).convert("RGBA"), "alpha.png", RGB),
        (Image.fromarray(RGB).convert("CMYK"), "cmyk.tif", RGB),
        (Image.fromarray(GREY.astype(np.uint16) * 257), "deep.png", GREY_AS_RGB),
        (Image.fromarray(GREY.astype(np.uint16) << 8), "shifted.tif", GREY_AS_RGB),
        (Image.fromarray((GREY.astype(np.uint16) * 257).astype(">u2")), "big_endian.tif", GREY_AS_RGB),
    ],
)
def test_pixel_formats_become_rgb(tmp_path, image, name, expected):
    image.save(tmp_path / name, **({"transparency": bytes(range(256))} if image.mode == "P" else {}))
    assert np.array_equal(read_image(tmp_path / name), expected)
    assert np.array_equal(to_rgb(image), expected)


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp"])
def test_exif_rotation_is_applied_once(tmp_path, suffix):
    upright = Image.linear_gradient("L").resize((24, 48)).convert("RGB")
    exif = Image.Exif()
    exif[0x0112] = 6
    path = tmp_path / f"turned.{suffix}"
    upright.transpose(Image.Transpose.ROTATE_90).save(path, exif=exif, lossless=True)
    with Image.open(path) as opened:
        for image in (read_image(path), to_rgb(read_image(path)), to_rgb(opened)):
            assert np.abs(np.asarray(image, dtype=int) - np.asarray(upright)).max() <= 4


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "BMP", "WEBP"])
@pytest.mark.parametrize("kept", [0, 0.02, 0.5, 0.9])
def test_truncated_files_are_named(tmp_path, kind, kept):
    buffer = io.BytesIO()
    Image.fromarray(RGB).save(buffer, kind)
    path = tmp_path / "cut.jpg"
    path.write_bytes(buffer.getvalue()[: int(kept * buffer.tell())])
    with pytest.raises(UserError, match=r"cut\.jpg"):
        read_image(path)
    assert len(unreadable([path])) == 1


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("side", [8_100, 10_000, 100_000])
def test_huge_images_are_refused_from_the_header(tmp_path, side):
    def chunk(kind, body):
        return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0))
    (tmp_path / "huge.png").write_bytes(b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", b""))
    with pytest.raises(UserError, match=r"huge\.png.*64,000,000 pixels"):
        read_image(tmp_path / "huge.png")


def test_float_pixels_are_refused_rather_than_guessed(tmp_path):
    Image.fromarray(GREY.astype(np.float32) / 255).save(tmp_path / "float.tif")
    with pytest.raises(UserError, match=r"float\.tif.*8 or 16 bits"):
        read_image(tmp_path / "float.tif")


@pytest.mark.parametrize("size", [(48, 24), (256, 128), (20, 30)])
def test_resize_equals_torchreids_test_transform(size):
    image = Image.fromarray(RGB)
    _, transform = torchreid.data.transforms.build_transforms(
        *size, transforms=None, norm_mean=[0, 0, 0], norm_std=[1, 1, 1]
    )
    resized = resize_to_bytes(image, *size)
    assert resized.dtype == torch.uint8
    assert torch.equal(resized / 255, transform(image))


def test_listing_skips_strays_and_follows_links(tmp_path):
    root = tmp_path / "root"
    wanted = ["a/1.JPG", "b.webp"]
    strays = ["._b.webp", "Thumbs.db", "a/@eaDir/1.jpg", "__MACOSX/x.jpg", ".cache/x.png", "a/notes.txt"]
    for name in [*wanted, *strays, "../elsewhere/2.png"]:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    (root / "link").symlink_to(tmp_path / "elsewhere")
    (root / "a" / "loop").symlink_to(root)
    assert list_images(root) == [root / name for name in [*wanted, "link/2.png"]]
    assert list_images(root, recursive=False) == [root / "b.webp"]
    with pytest.raises(UserError, match="absent"):
        list_images(root / "absent")


def test_unreadable_names_each_bad_file_once_and_in_order(tmp_path):
    paths = [tmp_path / f"{i}.jpg" for i in range(150)]
    for path in paths:
        Image.fromarray(RGB).save(path)
    paths[3].write_text("not an image")
    paths[140].unlink()
    first, second = unreadable(paths + paths)
    assert str(paths[3]) in first
    assert str(paths[140]) in second


@pytest.mark.parametrize("shape", [(8, 8), (8, 8, 3)])
@pytest.mark.parametrize("name", ["a.png", "a.tif"])
def test_twelve_bits_in_a_16_bit_file_are_refused_and_sixteen_are_read(tmp_path, shape, name):
    cv2.imwrite(tmp_path / name, np.full(shape, 4000, np.uint16))
    with pytest.raises(UserError, match="14 bits or fewer"):
        read_image(tmp_path / name)
    cv2.imwrite(tmp_path / name, np.full(shape, 200 * 257, np.uint16))
    assert read_image(tmp_path / name).getpixel((0, 0)) == (200, 200, 200)

import unicodedata

import numpy as np
import pytest
from PIL import Image

from torchreid_msga.errors import UserError
from torchreid_msga.report import Match, Strip, draw_strips
from torchreid_msga.report.pictures import font, wrap


@pytest.fixture
def drawn(tmp_path):
    def draw(caption="", correct=None, size=(32, 64), name="out.png"):
        path = str(tmp_path / "grey.png")
        Image.new("RGB", size, (128, 128, 128)).save(path)
        draw_strips([Strip(path, [Match(path, caption, correct)], caption)], tmp_path / name)
        return np.asarray(Image.open(tmp_path / name))

    return draw


def test_right_and_wrong_differ_in_shape_and_unknown_has_no_mark(drawn):
    right, wrong, unknown = (drawn(correct=correct) for correct in (True, False, None))
    assert ((right > 180).all(2) != (wrong > 180).all(2)).sum() > 40  # the white signs
    assert (unknown[10:202, 127:223] == 128).all()
    assert (right != unknown).any() and (wrong != unknown).any()


def test_accents_are_drawn_however_they_are_stored(drawn):
    names = ["Zoë", "Zoé", "Zoe", "Zo\U000e0fff"]  # the last has no glyph
    assert len({drawn(name).tobytes() for name in names}) == 4
    assert (drawn(unicodedata.normalize("NFD", "Zoë")) == drawn("Zoë")).all()


@pytest.mark.parametrize("text", ["a" * 300 + "end", "some words " * 30 + "end", "two\nlines\t\udce9end"])
def test_long_captions_fit_and_keep_their_end(text):
    lines = wrap(text, font(12), 96, 3)
    assert len(lines) <= 3 and lines[-1].endswith("end")
    assert all(font(12).getlength(line) <= 96 for line in lines)


def test_any_shape_of_image_fits_a_tile(drawn):
    assert drawn(size=(1, 2000)).shape == drawn(size=(2000, 1)).shape == drawn().shape


def test_bad_input_is_named(drawn, tmp_path):
    with pytest.raises(UserError, match=r"out\.pdf.*\.png"):
        drawn(name="out.pdf")
    with pytest.raises(UserError, match=r"gone\.jpg"):
        draw_strips([Strip(str(tmp_path / "gone.jpg"), [])], tmp_path / "out.png")
    with pytest.raises(UserError, match="at least one"):
        draw_strips([], tmp_path / "out.png")

import random

import numpy as np
import pytest
from PIL import Image

from pytest_npu.data.arrays import read_image, read_mask
from pytest_npu.errors import InputError
from pytest_npu.tensors import InputSpec

COLOURS = np.arange(18, dtype=np.uint8).reshape(2, 3, 3) * 14
SHADES = COLOURS[..., 0]
RGB = InputSpec("x", (1, 2, 3, 3), "float32")
colour, grey = Image.fromarray(COLOURS), Image.fromarray(SHADES)
wide = Image.fromarray(SHADES.astype(np.uint16) * 257)


def turned(image):
    exif = Image.Exif()
    exif[0x0112] = 6  # the camera was held upright
    return image.transpose(Image.Transpose.ROTATE_90), {"exif": exif}


@pytest.mark.parametrize(
    ("name", "image", "options", "expected"),
    [
        ("rgba.png", colour.convert("RGBA"), {}, COLOURS),
        ("palette.png", colour.quantize(), {}, COLOURS),
        ("transparent.gif", colour.quantize(), {"transparency": 1}, COLOURS),
        ("cmyk.tif", colour.convert("CMYK"), {}, COLOURS),
        ("UPPER.BMP", colour, {}, COLOURS),
        ("lossless.webp", colour, {"lossless": True}, COLOURS),
        ("misnamed.jpg", colour, {"format": "PNG"}, COLOURS),
        ("turned.png", *turned(colour), COLOURS),
        ("turned.tif", *turned(colour), COLOURS),
        ("grey.png", grey, {}, SHADES[..., None]),
        ("grey-alpha.png", grey.convert("LA"), {}, SHADES[..., None]),
        ("16-bit.png", wide, {}, SHADES[..., None]),
        ("16-bit.tif", wide, {}, SHADES[..., None]),
        ("16-bit.pgm", wide, {}, SHADES[..., None]),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_every_kind_of_file_gives_the_same_pixels(files, name, image, options, expected):
    image.save(files.path(name), **options)
    (sample,) = files.samples(name, RGB)
    assert (sample.inputs["x"] == expected).all()


@pytest.mark.parametrize(
    ("image", "options", "message"),
    [
        (grey.convert("F"), {}, "float pixels of no known range"),
        (grey.convert("I"), {}, "integers of no known range"),
        (grey, {"save_all": True, "append_images": [grey]}, "several frames"),
    ],
)
def test_what_has_no_one_reading_is_refused(files, image, options, message):
    image.save(files.path("a.tif"), **options)
    with pytest.raises(InputError, match=rf"a\.tif has {message}"):
        read_image(files.path("a.tif"))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ["a.png", "a.jpg", "a.gif", "a.tif", "a.webp"])
def test_a_damaged_image_is_an_input_error(files, name):
    image, options = turned(colour)
    image.save(files.path(name), **options)
    whole, rng, refused = files.path(name).read_bytes(), random.Random(0), 0
    for _ in range(60):
        damaged = bytearray(whole[: rng.choice([len(whole), rng.randrange(1, len(whole))])])
        damaged[rng.randrange(len(damaged))] ^= 1 << rng.randrange(8)
        try:
            read_image(files.write(name, bytes(damaged)))
        except InputError as error:
            assert name in str(error)
            refused += 1
    assert refused > 15


def test_a_mask_keeps_its_indices(files):
    palette = grey.copy()
    palette.putpalette(bytes(range(256))[::-1] * 3)
    for image in (grey, palette, grey.convert("RGBA"), grey.convert("I;16")):
        image.save(files.path("a.png"))
        assert read_mask(files.path("a.png")).tolist() == SHADES.tolist()


def test_a_masks_fractions_are_not_cut_off(files):
    Image.new("F", (1, 1), 0.5).save(files.path("a.tif"))
    assert read_mask(files.path("a.tif")).item() == 0.5


@pytest.mark.parametrize(("name", "message"), [("a.png", "colour image"), ("a.jpg", "JPEG")])
def test_a_picture_is_no_mask(files, name, message):
    colour.save(files.path(name))
    with pytest.raises(InputError, match=message):
        read_mask(files.path(name))

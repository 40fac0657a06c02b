"""Reads image files, rotated by their EXIF orientation."""

import struct
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from pytest_npu.errors import InputError
from pytest_npu.tensors import Array

SUFFIXES = (
    ".png", ".jpg", ".jpeg", ".jpe", ".jfif", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".ppm",
    ".pgm", ".pbm", ".pnm",
)  # fmt: skip
MAX_PIXELS = 2**27
_FORMATS = ("PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP", "PPM")
_DAMAGE = (OSError, ValueError, SyntaxError, EOFError, TypeError, struct.error)


@contextmanager
def _upright(path: Path) -> Iterator[Image.Image]:
    try:
        with (
            warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning),
            Image.open(path, formats=_FORMATS) as image,
        ):
            if image.width * image.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            # An MPO is a camera's JPEG, with previews after the photo.
            if image.format != "MPO" and getattr(image, "is_animated", False):
                raise InputError(f"{path} has several frames; save each as an image of its own")
            ImageOps.exif_transpose(image, in_place=True)
            yield image
    except UnidentifiedImageError:
        raise InputError(f"{path} is not an image, or is damaged") from None
    except Image.DecompressionBombError:
        raise InputError(f"{path} has more than the limit of {MAX_PIXELS:,} pixels") from None
    except _DAMAGE as error:
        raise InputError(f"{path} cannot be read as an image: {error}") from None


def read_image(path: Path) -> Array:
    """Read an image as uint8: HW if it is grey, else HWC in RGB order. Alpha is dropped."""
    with _upright(path) as image:
        if image.mode.startswith("I"):
            if image.mode == "I" and image.format == "TIFF":
                raise InputError(f"{path} has integers of no known range; save it as .npy")
            return np.asarray(np.rint(np.asarray(image) / 257), np.uint8)
        if image.mode == "F":
            raise InputError(f"{path} has float pixels of no known range; save it as .npy")
        if image.mode == "P":
            image = image.convert("RGBA")
        return np.asarray(image.convert("L" if image.mode in ("1", "L", "LA") else "RGB"))


def read_mask(path: Path) -> Array:
    """Read a mask of class indices. A palette's colours are ignored."""
    with _upright(path) as image:
        if image.format in ("JPEG", "MPO"):
            raise InputError(f"{path} is a JPEG, whose compression alters class indices; use PNG")
        indices = np.asarray(image)
    if indices.ndim == 3:
        colours = indices[..., : 3 if indices.shape[2] > 2 else 1]
        if (colours != colours[..., :1]).any():
            raise InputError(f"{path} is a colour image; a mask holds class indices")
        indices = colours[..., 0]
    return indices if indices.dtype.kind == "f" else indices.astype(np.int64)

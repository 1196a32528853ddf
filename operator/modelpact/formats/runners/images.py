"""Decode the image files that clients send, within limits."""

from __future__ import annotations

import base64
import binascii
import io
import re
from typing import Any

from PIL import Image, ImageOps

from .shared import RunnerError

# Pillow reads more, some of them by running another program.
FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "AVIF")
MAX_PIXELS = 64_000_000
# A processor scales the short side up, so a thin image would become a vast one.
MAX_ASPECT_RATIO = 100

_NO_IMAGE = f"the input image must be a file in {', '.join(FORMATS)}, or the base64 of one"


def decode_image(file: bytes, mode: str = "RGB") -> Any:
    """Return an image upright and in that mode, as transformers' pipelines load one."""
    try:
        image = Image.open(io.BytesIO(_from_base64(file) if file.isascii() else file), formats=FORMATS)
    except Image.DecompressionBombError:
        raise RunnerError(f"the image has more than {MAX_PIXELS:,} pixels") from None
    except (OSError, binascii.Error):
        raise RunnerError(_NO_IMAGE) from None
    width, height = image.size
    if width * height > MAX_PIXELS:
        raise RunnerError(f"the image is {width} by {height}, which is more than {MAX_PIXELS:,} pixels")
    if max(width, height) > MAX_ASPECT_RATIO * min(width, height):
        raise RunnerError(
            f"the image is {width} by {height}, and no side may be over {MAX_ASPECT_RATIO} times the other"
        )
    try:
        return ImageOps.exif_transpose(image).convert(mode)
    except OSError as error:
        raise RunnerError(f"the image is damaged: {error}") from None


def _from_base64(text: bytes) -> bytes:
    """Decode base64, also in a data address. A BMP file may be ASCII by chance, but has a zero byte."""
    return text if b"\0" in text else base64.b64decode(re.sub(rb"^data:[-\w/+.]*;base64,", b"", text))

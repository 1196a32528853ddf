"""Make up image files for inputs of the role Image, and write them as JSON can carry them. No I/O."""

import base64
import struct
import zlib

import numpy as np

from modelpact.contract.arrays import Array, Arrays
from modelpact.contract.interface import ModelInterface
from modelpact.contract.values import is_image

# PNG's colour types, by the number of channels.
_COLOUR_TYPES = {1: 0, 3: 2, 4: 6}
_SIDES = (64, 96, 128)
_SHAPES = 6


def made_up_image(random: np.random.Generator, channels: int = 3) -> bytes:
    """Draw discs and stripes on a plain ground. To a model, one image of noise is much like another."""
    height, width = random.choice(_SIDES, 2)
    down, across = np.mgrid[:height, :width]
    pixels = np.full((height, width, channels), random.integers(256, size=channels), np.uint8)
    for _ in range(random.integers(1, _SHAPES + 1)):
        rise, run = down - random.integers(height), across - random.integers(width)
        inside = np.hypot(rise, run) < random.uniform(0.1, 0.6) * width
        if random.random() < 0.5:
            inside &= np.sin(rise * random.normal() + run * random.normal()) > 0
        pixels[inside] = random.integers(256, size=channels)
    return png(pixels)


def plain_image(level: int) -> bytes:
    """Return an image in one shade of grey, stored as RGB."""
    return png(np.full((_SIDES[0], _SIDES[0], 3), level, np.uint8))


def png(pixels: Array) -> bytes:
    """Encode bytes of the shape [height, width, channels] as a PNG file."""
    height, width, channels = pixels.shape
    chunks = {
        b"IHDR": struct.pack(">IIBBxxx", width, height, 8, _COLOUR_TYPES[channels]),
        b"IDAT": zlib.compress(b"".join(b"\0" + row.tobytes() for row in pixels)),
        b"IEND": b"",
    }
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
        for kind, data in chunks.items()
    )


def images_as_base64(interface: ModelInterface, inputs: Arrays) -> Arrays:
    """Return the inputs as HttpJson carries them. With no image among them, they are the same object."""
    names = [tensor.name for tensor in interface.inputs if is_image(tensor) and tensor.name in inputs]
    return {**inputs, **{name: _as_base64(inputs[name]) for name in names}} if names else inputs


def _as_base64(files: Array) -> Array:
    # A recorded request may be in base64 already.
    texts = [file if file.isascii() else base64.b64encode(file) for file in files.flat]
    return np.array(texts, object).reshape(files.shape)

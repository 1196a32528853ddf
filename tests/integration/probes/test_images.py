"""The suite on models whose input is an image file. They read a PNG's pixels without a library."""

import pytest

from tests.integration.probes.lab import BATCHED

IMAGE = ("image", "BYTES", ["batch", 1], {"values": {"role": "Image"}})
BRIGHTNESS = ("y", "FP32", ["batch", 1])
READ = """
def brightness(self, file, takes_base64=True, colour_types=(0, 2, 6)):
    import base64, zlib
    file = base64.b64decode(file) if takes_base64 and file.isascii() else file
    assert file.startswith(b"\\x89PNG") and file[25] in colour_types, "cannot read the image"
    return np.frombuffer(zlib.decompress(file[41:-16]), np.uint8).mean()
"""


def model(options="", then="y"):
    rows = f"y = np.float32([[self.brightness(file, {options})] for file in x.flat])"
    return f"{rows}\nreturn {{'y': {then}}}"


@pytest.mark.parametrize(
    ("predict", "errors"),
    [
        (model(), []),
        (model(then="y - y.mean() / 100"), ["BatchCrosstalk"]),
        (model(then="np.sort(y, axis=0)"), ["BatchCrosstalk"]),
        (model("takes_base64=False"), ["EncodingMismatch"]),
        (model("colour_types=[2]"), ["InferenceFailed"]),
    ],
    ids=["sound", "mixes rows", "reorders rows", "takes no base64", "takes only RGB"],
)
async def test_made_up_images_pass_a_sound_model_and_show_a_faulty_one(lab, predict, errors):
    outcome = await lab.python(predict, [IMAGE], [BRIGHTNESS], members=READ, batching=BATCHED)
    assert outcome.errors == errors, outcome
    assert errors or outcome.passed("Encodings", "RowIndependence", "OrdinaryInputs"), outcome

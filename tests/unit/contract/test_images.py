"""Inputs of the role Image get real image files, in every probe and encoding."""

import base64
import io

import numpy as np
from PIL import Image

from modelpact.api.contract import Batching, Contract, DType, Role, Values
from modelpact.artifacts.signatures import check_signature
from modelpact.contract.declarations import check_values
from modelpact.contract.images import images_as_base64
from modelpact.contract.interface import ModelInterface
from modelpact.contract.ordinary import image_cases, text_cases
from modelpact.contract.signature import Signature, TensorMetadata
from modelpact.contract.synthesis import Synthesizer

SCORES = {"name": "scores", "dtype": "FP32", "shape": ["batch", 2]}


def contract(**fields):
    image = {"name": "image", "dtype": "BYTES", "shape": ["batch", 1], "values": {"role": "Image"}}
    return Contract.model_validate({"inputs": [image | fields], "outputs": [SCORES]})


IMAGES = ModelInterface.of(contract(), Batching(max_batch_size=8))
REQUEST = Synthesizer(IMAGES, "seed").request({"batch": 8})


def decoded(file):
    image = Image.open(io.BytesIO(file))
    image.load()
    return image


def test_made_up_rows_are_image_files_that_differ():
    images = [decoded(file) for file in REQUEST["image"].flat]
    assert {(image.format, image.mode) for image in images} == {("PNG", "RGB")}
    assert len({tuple(np.asarray(image).mean(axis=(0, 1)).round()) for image in images}) == 8


def test_the_odd_cases_are_images_and_never_text():
    cases = list(image_cases(IMAGES, REQUEST))
    assert [decoded(case.inputs["image"].flat[0]).mode for case in cases] == ["RGB", "L", "RGBA"]
    assert not list(text_cases(IMAGES, REQUEST))


def test_json_carries_an_image_in_base64_and_one_that_is_in_base64_as_it_is():
    once = images_as_base64(IMAGES, REQUEST)
    assert [base64.b64decode(text) for text in once["image"].flat] == list(REQUEST["image"].flat)
    assert (images_as_base64(IMAGES, once)["image"] == once["image"]).all()


def test_the_role_is_for_bytes_only():
    pixels = ModelInterface.of(contract(dtype="UINT8"), None)
    assert not list(check_values(IMAGES, IMAGES.inputs[0]))
    assert "image files, which are BYTES" in next(check_values(pixels, pixels.inputs[0])).message


def test_a_contract_that_leaves_the_role_out_gets_it_from_the_model():
    image = TensorMetadata("image", DType.BYTES, ("batch", 1), values=Values(role=Role.IMAGE))
    signature = Signature((image,), (TensorMetadata("scores", DType.FP32, ("batch", 2)),))
    for declared in (contract(values=None), None):
        assert check_signature(declared, None, signature).served.inputs[0].values.role is Role.IMAGE

"""Serves an image classifier that timm saved. Transformers' wrapper cannot build all of them."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import torch

from .hub_model import FOLDER, ROWS, HubRunner, random_weights_error
from .images import decode_image
from .shared import Arrays


class TritonPythonModel(HubRunner):
    """The class that Triton's Python backend calls."""

    def load_model(self) -> None:
        import timm

        # Its own loading of pretrained weights leaves a head that does not fit at random.
        self.model = timm.create_model(f"local-dir:{FOLDER}", pretrained=False)
        weights = min([*Path(FOLDER).glob("model.safetensors"), *Path(FOLDER).glob("pytorch_model.bin")])
        if missing := timm.models.load_checkpoint(self.model, str(weights), strict=False).missing_keys:
            raise random_weights_error(type(self.model).__name__, missing)
        self.model.to(self.device).eval()
        settings = timm.data.resolve_model_data_config(self.model)
        self.transform = timm.data.create_transform(**settings)
        self.mode = "L" if settings["input_size"][0] == 1 else "RGB"

    def predict(self, inputs: Arrays) -> Any:
        # One at a time, so that only one image is in memory at its full size.
        images = [self.transform(decode_image(file, self.mode)) for file in inputs["image"].flat]
        logits = [self.model(batch.to(self.device)) for batch in torch.stack(images).split(ROWS)]
        return self.activation(torch.cat(logits))

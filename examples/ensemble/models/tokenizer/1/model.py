"""Turns texts into MiniLM's tokens, padded to the longest of the request."""

from pathlib import Path

import numpy as np
import triton_python_backend_utils as triton
from tokenizers import Tokenizer


class TritonPythonModel:
    def initialize(self, args):
        self.tokenizer = Tokenizer.from_file(str(Path(__file__).with_name("tokenizer.json")))
        self.tokenizer.enable_truncation(256)
        self.tokenizer.enable_padding()

    def execute(self, requests):
        return [self.answer(request) for request in requests]

    def answer(self, request):
        texts = triton.get_input_tensor_by_name(request, "text").as_numpy()
        rows = self.tokenizer.encode_batch([text.decode(errors="replace") for text in texts.flat])
        return triton.InferenceResponse(
            [
                triton.Tensor("input_ids", np.int64([row.ids for row in rows])),
                triton.Tensor("attention_mask", np.int64([row.attention_mask for row in rows])),
                triton.Tensor("token_type_ids", np.int64([row.type_ids for row in rows])),
            ]
        )

"""Averages each text's token vectors, leaving the padding out, and scales the result to length 1."""

import numpy as np
import triton_python_backend_utils as triton


class TritonPythonModel:
    def execute(self, requests):
        return [self.answer(request) for request in requests]

    def answer(self, request):
        vectors = triton.get_input_tensor_by_name(request, "vectors").as_numpy()
        mask = triton.get_input_tensor_by_name(request, "mask").as_numpy()
        mean = vectors.mean(axis=1, where=mask[:, :, None] == 1)
        embedding = mean / np.linalg.norm(mean, axis=1, keepdims=True)
        return triton.InferenceResponse([triton.Tensor("embedding", embedding)])

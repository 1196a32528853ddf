"""One Triton for a module's tests, and the least client that drives it."""

import itertools
from concurrent.futures import Future

import numpy as np
import tritonclient.grpc as grpcclient
from tritonclient.utils import np_to_triton_dtype


def tensor(kind, name, dtype, dims, extra=""):
    return f'{kind} {{name: "{name}" data_type: TYPE_{dtype} dims: {list(dims)} {extra}}}\n'


class Server:
    def __init__(self, repository, triton):
        self.repository = repository
        self.client = grpcclient.InferenceServerClient(triton.grpc)
        self._names = (f"model{number}" for number in itertools.count())

    def load(self, backend, files, config):
        name = next(self._names)
        (self.repository / name / "1").mkdir(parents=True)
        for filename, content in files.items():
            path = self.repository / name / "1" / filename
            path.parent.mkdir(exist_ok=True)
            path.write_bytes(content)
        group = "" if "instance_group" in config else "instance_group {count: 1 kind: KIND_CPU}"
        (self.repository / name / "config.pbtxt").write_text(f'backend: "{backend}"\n{group}\n{config}')
        self.client.load_model(name)
        return name

    def submit(self, model, **arrays):
        inputs = [
            grpcclient.InferInput(name, array.shape, np_to_triton_dtype(array.dtype)).set_data_from_numpy(
                array
            )
            for name, array in arrays.items()
        ]
        future = Future()

        def done(result, error):
            if error:
                future.set_exception(error)
            else:
                future.set_result(
                    {out.name: result.as_numpy(out.name) for out in result.get_response().outputs}
                )

        self.client.async_infer(model, inputs, done)
        return future

    def infer(self, model, **arrays):
        return self.submit(model, **arrays).result(30)


def floats(*rows):
    return np.array(rows, np.float32)

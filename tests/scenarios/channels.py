"""A gRPC client that never retries."""

import threading
from contextlib import contextmanager

import numpy as np
from tritonclient import grpc as triton
from tritonclient.utils import InferenceServerException

from modelpact.api.names import GRPC_PORT


@contextmanager
def grpc_traffic(address):
    """Continuous requests on one channel, as real clients keep. Gives each answer's factor, or the error."""
    ones = triton.InferInput("features", [1, 4], "FP32").set_data_from_numpy(np.ones((1, 4), np.float32))
    outcomes, stopping = [], threading.Event()

    def send():
        with triton.InferenceServerClient(f"{address}:{GRPC_PORT}") as client:
            while not stopping.wait(0.03):
                try:
                    outcomes.append(
                        client.infer("model", [ones], client_timeout=30).as_numpy("scores").item(0)
                    )
                except InferenceServerException as error:
                    outcomes.append(str(error))

    thread = threading.Thread(target=send, daemon=True)
    thread.start()
    try:
        yield outcomes
    finally:
        stopping.set()
        thread.join()

"""Triton model folders that bring their own config."""

from tests import models

# Running totals, kept under KEY.
SUMMING = """
def execute(self, requests):
    import time
    time.sleep(0.01)
    totals, responses = self.__dict__.setdefault("totals", {}), []
    for request in requests:
        key = KEY
        if request.flags() & pb.TRITONSERVER_REQUEST_FLAG_SEQUENCE_START:
            totals[key] = 0
        totals[key] = totals[key] + pb.get_input_tensor_by_name(request, "x").as_numpy()
        responses.append(pb.InferenceResponse([pb.Tensor("y", totals[key])]))
    return responses
"""
# Sends each of RESPONSES.
STREAMING = """
def execute(self, requests):
    for request in requests:
        x, sender = request.inputs()[0].as_numpy(), request.get_response_sender()
        for y in RESPONSES:
            sender.send(pb.InferenceResponse([pb.Tensor("y", y)]))
        sender.send(flags=pb.TRITONSERVER_RESPONSE_COMPLETE_FINAL)
"""


def stored(folder, config, predict="return {'y': inputs['x']}", members=""):
    models.python_model(folder / "1/model.py", predict, members)
    (folder / "config.pbtxt").write_text(f'backend: "python" {tensors()} {config}')
    return folder


def tensors(source="x", target="y"):
    return " ".join(
        f'{side} {{ name: "{name}" data_type: TYPE_FP32 dims: 4 }}'
        for side, name in (("input", source), ("output", target))
    )

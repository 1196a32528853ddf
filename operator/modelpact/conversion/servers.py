"""Which format a manifest names, which server ran it, and what changes for that server's clients."""

import re
from collections.abc import Iterator
from enum import StrEnum

from modelpact.api.deployment import Format
from modelpact.conversion.service import ConversionError, Service


class Server(StrEnum):
    """A server that KServe or ModelMesh runs, by the name that comments call it."""

    TRITON = "Triton"
    KSERVE = "KServe's own server"
    MLSERVER = "MLServer"
    TENSORFLOW_SERVING = "TensorFlow Serving"
    TORCHSERVE = "TorchServe"
    OPENVINO = "OpenVINO Model Server"
    ONNX_RUNTIME = "ONNX Runtime Server"


# By KServe's name: our format, and the server that KServe picks where no runtime is named.
_FORMATS = {
    "onnx": (Format.ONNX, Server.TRITON),
    "tensorrt": (Format.TENSORRT, Server.TRITON),
    "triton": (Format.TRITON, Server.TRITON),
    "pytorch": (Format.TORCHSCRIPT, Server.TORCHSERVE),
    "tensorflow": (Format.TENSORFLOW, Server.TENSORFLOW_SERVING),
    "openvino": (Format.OPENVINO, Server.OPENVINO),
    "openvino_ir": (Format.OPENVINO, Server.OPENVINO),
    "paddle": (Format.PADDLE, Server.KSERVE),
    "sklearn": (Format.SKLEARN, Server.KSERVE),
    "xgboost": (Format.XGBOOST, Server.KSERVE),
    "lightgbm": (Format.LIGHTGBM, Server.KSERVE),
    "mlflow": (Format.MLFLOW, Server.MLSERVER),
    "huggingface": (Format.HUGGINGFACE, Server.KSERVE),
}
# How the stock runtimes are named, and so most copies of them.
_RUNTIMES = {
    "triton": Server.TRITON,
    "mlserver": Server.MLSERVER,
    "torchserve": Server.TORCHSERVE,
    "tensorflow-serving|tf-?serving": Server.TENSORFLOW_SERVING,
    "ovms|openvino": Server.OPENVINO,
    "(sklearn|xgb|lgb|paddle|huggingface|predictive)server": Server.KSERVE,
}
# For a format that Triton does not serve: what to make of the model, and the format that it then has.
_EXPORTS = {
    "keras": ("export it with Keras' `model.export`", Format.TENSORFLOW),
    "pytorch-mar": ("export the model in the archive with `torch.jit.save`", Format.TORCHSCRIPT),
    "pmml": ("export it to ONNX from the library that trained it", Format.ONNX),
}
_USUAL_ON_TRITON = (Format.ONNX, Format.TORCHSCRIPT, Format.TENSORFLOW, Format.TENSORRT, Format.TRITON)
_FIL_TENSORS = "Clients must send FP32 as `input__0`, and read `output__0`, whatever names they use now."
# The formats whose old servers take an input of any name and dtype.
_TENSORS = {
    Format.SKLEARN: "Clients send `input-0`, or a tensor for each column, and read `predict`. For other "
    "names or dtypes,\nsuch as the output `output-0`, declare them in spec.contract.",
    Format.XGBOOST: _FIL_TENSORS,
    Format.LIGHTGBM: _FIL_TENSORS,
    Format.MLFLOW: "Clients send and read the tensors of the model's signature, with one for each column.",
}
KEEP_IT = "hold it to a contract where it is, with an EndpointContract"


def format_of(service: Service) -> Format:
    """Return our format for the manifest's. Raises ConversionError if there is none."""
    if service.format is None:
        raise ConversionError(
            f"it runs a container of its own; {KEEP_IT}, or give its model with --format and --uri"
        )
    if not service.format:
        raise ConversionError("it does not name its model's format; give it with --format")
    name = service.format.lower()
    if name in _FORMATS:
        return _FORMATS[name][0]
    if name in _EXPORTS:
        export, format = _EXPORTS[name]
        raise ConversionError(
            f"its format is {service.format}, which Triton does not serve; {export} and add "
            f"`--format {format} --uri ADDRESS`, or {KEEP_IT}"
        )
    raise ConversionError(
        f"its format is {service.format}, which is none of {', '.join(_FORMATS)}; if the files are of one "
        f"that Triton serves, name it with --format, or else {KEEP_IT}"
    )


def server_of(service: Service) -> Server | None:
    """Return the server that ran the model. None if the manifest does not show it."""
    if service.runtime:
        return next((server for name, server in _RUNTIMES.items() if re.search(name, service.runtime)), None)
    format, server = _FORMATS.get((service.format or "").lower(), (None, None))
    if service.on_mesh and format in _TENSORS:
        return Server.MLSERVER
    if service.on_mesh and format in (Format.TORCHSCRIPT, Format.TENSORFLOW):
        return Server.TRITON
    if service.is_v1alpha2 and format is Format.ONNX:
        return Server.ONNX_RUNTIME
    # TensorFlow Serving does not speak V2. TorchServe does.
    return Server.TRITON if format is Format.TENSORFLOW and speaks_v2(service) else server


def may_be_on_triton(service: Service, format: Format) -> bool:
    """Whether Triton ran the model. A runtime that is not known counts for the formats usual on Triton."""
    server = server_of(service)
    return server is Server.TRITON or bool(service.runtime and not server and format in _USUAL_ON_TRITON)


def speaks_v2(service: Service) -> bool:
    return service.model.get("protocolVersion") in ("v2", "grpc-v2")


def client_changes(service: Service, server: Server | None, format: Format, called: str) -> Iterator[str]:
    """Say how requests and replies differ from those of a server that is not Triton."""
    if speaks_v2(service) or server is Server.MLSERVER:
        yield f"Clients keep the V2 protocol, at /v2/models/{called}/infer."
    else:
        yield f"Clients must use the V2 protocol, at /v2/models/{called}/infer. V1's `:predict` is gone."
    if format in _TENSORS:
        yield _TENSORS[format]
    yield "For a contract, run `modelpact init` on the model's address. `modelpact client` writes a client."
    if format is Format.SKLEARN and (service.setting("PREDICT_PROBA") or "").lower() == "true":
        yield "In place of PREDICT_PROBA, clients ask for the output `predict_proba`."
    if server is Server.MLSERVER:
        yield (
            "A model-settings.json among the files is not applied, nor is a request's content_type.\n"
            "`modelpact init` on the model's folder says what that changes."
        )

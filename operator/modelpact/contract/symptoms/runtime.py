"""Load errors that mean the device or the runtime does not suit the model."""

from modelpact.contract import catalogue as codes
from modelpact.contract.symptoms.symptom import GAP, NEWER_PADDLE, N, Symptom

RUNTIME = (
    Symptom(
        codes.GPU_UNAVAILABLE,
        r"KIND_GPU but (no GPUs are available|server does not support GPUs)|invalid or unsupported gpu id"
        r"|CUDA driver version is insufficient|no CUDA-capable device|Found no NVIDIA driver"
        r"|No CUDA GPUs are available|(?i:CUDA (failure|error):? (35|100|803|804)\b)"
        r"|unsupported display driver / cuda driver|libcuda\.so\.1: cannot open",
        "Triton has no usable GPU for the model: {summary}",
    ),
    Symptom(
        codes.GPU_UNAVAILABLE,
        r"Paddle in this image was built without CUDA",
        fix="install paddlepaddle-gpu in {settings}.image, or remove {settings}.gpu",
    ),
    Symptom(
        codes.GPU_UNAVAILABLE,
        r"TensorRT model .{0,300}must be KIND_GPU",
        "a TensorRT plan runs only on a GPU",
        "set {settings}.gpu",
    ),
    Symptom(
        codes.RUNTIME_TOO_OLD,
        rf"Unsupported model IR version: (?P<observed>{N}), max supported IR version: (?P<expected>{N})",
        "the model has ONNX IR version {observed}, but the server's ONNX Runtime reads up to {expected}",
        "export the model with IR version {expected} or lower, or set {settings}.image to a newer one",
    ),
    Symptom(
        codes.RUNTIME_TOO_OLD,
        rf"Opset (?P<observed>{N}) is under development{GAP}for domain (?P<domain>[\w.]{{0,64}}) is till "
        rf"opset (?P<expected>{N})",
        "the model has {domain} opset {observed}, but the server's ONNX Runtime reads up to {expected}",
        "export the model with opset {expected} or lower, or set {settings}.image to a newer one",
    ),
    Symptom(
        codes.RUNTIME_TOO_OLD,
        r"(?<![\w.:])(?P<op>[\w.]{0,64}:\w{1,128})\(-?\d{1,9}\) is not a registered function/op",
        "the server's ONNX Runtime does not have the operator {op}",
        "export the model without it, or set {settings}.image to an image that has it; a library of custom "
        "operators is named under model_operations in spec.model.config",
    ),
    Symptom(
        codes.RUNTIME_TOO_OLD,
        rf"No Op registered for (?P<op>\w{{1,128}}) with domain_version of (?P<opset>{N})",
        "the server's ONNX Runtime has no operator {op} at opset {opset}",
    ),
    Symptom(
        codes.RUNTIME_TOO_OLD,
        rf"PyTorch file with version (?P<observed>{N}), but the maximum supported version for reading is "
        rf"(?P<expected>{N})",
        "the TorchScript file has version {observed}, but the server's PyTorch reads up to {expected}",
    ),
    Symptom(
        codes.RUNTIME_TOO_OLD,
        r"Unknown builtin op: (?P<op>\w{1,64}::\w{1,128})",
        "the server's PyTorch does not have the operator {op}",
        "set {settings}.image to one whose PyTorch has it, or export the model with the image's release",
    ),
    Symptom(
        codes.RUNTIME_TOO_OLD,
        r"exported by Paddle (?P<observed>[\w. ]{1,40}), but the server has Paddle "
        r"(?P<expected>[\w.+]{0,40}\w)",
        "the model was exported by Paddle {observed}, but the server has Paddle {expected}",
        "install Paddle {observed} in {settings}.image, or export the model with Paddle {expected}",
    ),
    Symptom(
        codes.RUNTIME_TOO_OLD,
        r"Failed to parse program_desc|missing required fields: blocks\[",
        "Paddle cannot parse the program, as happens when a newer Paddle exported it",
        NEWER_PADDLE,
    ),
    Symptom(
        codes.RUNTIME_TOO_OLD,
        r"Operator \((?P<op>\w{1,128})\) is not registered",
        "the server's Paddle does not have the operator {op}",
        NEWER_PADDLE,
    ),
    Symptom(
        codes.RUNTIME_TOO_OLD,
        rf"Current Version: (?P<expected>{N}), Serialized Engine Version: (?P<observed>{N})",
        "the plan has serialization version {observed}, but the server's TensorRT reads only {expected}",
        "build the plan again with the TensorRT of {settings}.image",
    ),
    Symptom(
        codes.RUNTIME_TOO_OLD,
        r"expecting library version (?P<expected>[\d.]{1,20}) got (?P<observed>[\d.]{0,20}\d)",
        "the plan was built by TensorRT {observed}, but the server has {expected}",
        "build the plan again with TensorRT {expected}",
    ),
    Symptom(
        codes.RUNTIME_TOO_OLD,
        r"Version tag does not match|not compatible with this version of TensorRT",
        "the plan was built by another version of TensorRT than the server's",
        "build the plan again with the TensorRT of {settings}.image",
    ),
    Symptom(
        codes.GPU_UNAVAILABLE,
        r"expecting compute (?P<observed>[\d.]{1,8}) got compute (?P<expected>[\d.]{0,8}\d)",
        "the plan was built for a GPU of compute capability {expected}, but this one has {observed}",
        "build the plan on this kind of GPU, or choose the other kind with {settings}.gpu.product",
    ),
    Symptom(
        codes.GPU_UNAVAILABLE,
        r"no kernel image is available for execution",
        "the image's runtime has no code for this kind of GPU",
        "set {settings}.image to one that supports the GPU, or choose another with {settings}.gpu.product",
    ),
    Symptom(
        codes.RUNTIME_TOO_OLD,
        r"Op type not registered '(?P<op>\w{1,128})'|NodeDef mentions attr|GraphDef min consumer version",
        "the server's TensorFlow lacks something that the graph uses: {summary}",
    ),
    Symptom(
        codes.RUNTIME_TOO_OLD,
        r"Cannot create \w{1,64} layer .{0,300}from unsupported opset|[Uu]nsupported IR version",
        "the server's OpenVINO lacks something that the model uses: {summary}",
    ),
)

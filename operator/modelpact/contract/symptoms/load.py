"""Errors from loading a model."""

import re

from modelpact.contract import catalogue as codes
from modelpact.contract.releases import GPU_NEEDS, TENSORFLOW_IMAGE
from modelpact.contract.symptoms.fil import FIL_LOAD
from modelpact.contract.symptoms.mlflow import MLFLOW_LOAD
from modelpact.contract.symptoms.pickles import UNPICKLING
from modelpact.contract.symptoms.symptom import NEWER_PADDLE, SHAPE, TENSOR, N, Symptom, wrong_dtype

GAP = r"[\s\S]{0,400}?"
NAMES = r"(?P<observed>[^;\n]{0,400})"


# These mean that the device or the runtime does not suit the model.
_RUNTIME = (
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
        r"TensorRT backend supports only GPU device",
        "a TensorRT plan runs only on a GPU",
        "set {settings}.gpu",
    ),
    Symptom(
        codes.LOAD_FAILED,
        r"OpenVINO backend supports only Kind CPU",
        "Triton's OpenVINO backend has instances only on the CPU",
        "remove {settings}.gpu, or set kind: KIND_CPU in the model's own config",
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
        "set {settings}.image to one that supports the GPU, or choose another with {settings}.gpu.product; "
        + GPU_NEEDS,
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

SHAPE_AT_LOAD = (
    rf"tensor {TENSOR}: (?:the model expects {N} dimensions \(shape|for the model to support batching"
    rf"[^[]{{0,200}} is) (?P<observed>{SHAPE})"
)
_LABELS_OUTSIDE = (
    rf"label file path .{{1,600}}? for output {TENSOR} in model .{{1,300}}? is outside model dir"
)

LOAD = (
    *UNPICKLING,
    *MLFLOW_LOAD,
    *_RUNTIME,
    *FIL_LOAD,
    Symptom(
        codes.ARTIFACT_CORRUPT,
        r"failed locating file constants\.pkl",
        "the file is a PyTorch checkpoint, not TorchScript",
        "export the model with torch.jit.trace or torch.jit.script, and save it with torch.jit.save",
    ),
    Symptom(
        codes.ARTIFACT_CORRUPT,
        r"Protobuf parsing failed|No graph was found in the protobuf|ModelProto does not have a graph"
        r"|PytorchStreamReader failed|Magic tag does not match|magicTag == kMAGIC_TAG"
        r"|Can't parse .{0,400} as (binary|text) proto|Error parsing message|Incorrect weights in bin file"
        r"|Empty weights data in bin file|external_data.{0,200}out of bounds|can not be read in full",
        "the runtime cannot read the model's file: {summary}",
    ),
    Symptom(
        codes.ARTIFACT_LAYOUT,
        r"at least one version must be available|unable to find '[^']{1,600}' for model instance"
        r"|Could not find SavedModel|model\.py does not exist|Python model file not found"
        r"|Could not find meta graph def matching",
        "Triton did not find what it needs among the model's files: {summary}",
    ),
    Symptom(
        codes.UNSUPPORTED_TENSOR,
        rf"Unsupported ONNX Type 'ONNX_TYPE_(?P<observed>\w{{1,20}})' for I/O {TENSOR}",
        "{tensor} is an ONNX {observed}, which Triton cannot carry",
    ),
    Symptom(
        codes.UNSUPPORTED_TENSOR,
        rf"unsupported datatype (?P<observed>\w{{1,20}}) for \w{{1,6}} {TENSOR}",
        "the backend cannot carry {tensor} as {observed}",
        "export the model with another dtype for it",
    ),
    Symptom(
        codes.UNSUPPORTED_TENSOR,
        r"An input of type '[^']{1,200}' was detected|Multiple inputs of kind DictType"
        r"|only supports 1 dimensional List of String",
        fix="wrap the module so that forward takes and returns only tensors, and export it again",
    ),
    wrong_dtype(
        rf"expects datatype (?P<expected>\w{{1,20}}) for \w{{1,6}} {TENSOR}, model provides "
        rf"(?P<observed>\w{{1,20}})",
        rf"unexpected datatype (?P<observed>\w{{1,20}}) for inference \w{{1,6}} {TENSOR}, expecting "
        r"(?P<expected>\w{1,20})",
    ),
    Symptom(
        codes.BATCH_AXIS_FIXED,
        rf"tensor {TENSOR}: for the model to support batching[^[]{{0,200}}(?P<observed>{SHAPE})",
        "batching is on, but {tensor} is {observed} in the model, with no free first axis",
    ),
    Symptom(
        codes.BATCH_AXIS_FIXED,
        r"model does not support batching while|model signature does not support batching"
        r"|underlying engine doesn't support batching",
    ),
    Symptom(
        codes.BATCH_AXIS_FIXED,
        rf"specified max-batch (?P<expected>{N}) but TensorRT engine only supports max-batch "
        rf"(?P<observed>{N})",
        "batches of {expected} rows are asked for, but the plan's batch limit is {observed}",
        "lower or remove spec.batching.maxBatchSize, or build the plan with a profile for {expected} rows",
    ),
    Symptom(
        codes.RANK_MISMATCH,
        r"model tensor configurations are contradicting each other",
        "some tensors have as many axes in the config as in the model, and others do not",
        "give each tensor the shape that it has in the model",
    ),
    Symptom(
        codes.SHAPE_MISMATCH,
        rf"{SHAPE_AT_LOAD}\) but[^[]{{0,300}}(?P<expected>{SHAPE})",
        "the config says {tensor} is {expected}, but the model has {observed}",
        "set its shape to {observed}, or export the model again",
    ),
    Symptom(
        codes.RANK_MISMATCH,
        rf"scalar tensor {TENSOR}, should only provide 1",
        "{tensor} is a scalar in the model, or has no stated shape there",
        "give it the shape [] in the contract, or export the model with its shape",
    ),
    Symptom(
        codes.SHAPE_MISMATCH,
        rf"specified invalid shape for input {TENSOR}{GAP}Error details: (?P<why>[^;\n]{{1,300}})",
        "{tensor} does not fit the plan's optimisation profile: {why}",
    ),
    Symptom(
        codes.INPUT_MISSING,
        rf"unexpected inference input {TENSOR}, allowed inputs are: {NAMES}",
        "the config has an input {tensor}, but the model has only {observed}",
    ),
    Symptom(
        codes.INPUT_UNDECLARED,
        rf"expected configuration for input {TENSOR}",
        "the plan takes an input {tensor}, which the config lacks",
        "list exactly the model's inputs in the contract",
    ),
    Symptom(
        codes.OUTPUT_MISSING,
        rf"unexpected inference output {TENSOR}, allowed outputs are: {NAMES}",
        "the config has an output {tensor}, but the model has only {observed}",
    ),
    Symptom(
        codes.INPUT_UNDECLARED,
        rf"configuration expects (?P<expected>{N}) inputs, model provides (?P<observed>{N})",
        "the config has {expected} inputs, but the model takes {observed}",
        "list exactly the model's inputs in the contract",
    ),
    Symptom(
        codes.CONFIG_MISMATCH,
        rf"optional input {TENSOR} is not supported for models that support batching",
        "the ONNX backend cannot batch a model with an optional input, such as {tensor}",
        "remove the input from the contract, or remove spec.batching",
    ),
    Symptom(
        codes.LOAD_FAILED,
        r"unable to find (backend library for backend 'tensorflow'|'libtriton_tensorflow\.so')",
        "the Triton image has no tensorflow backend",
        f"set {{settings}}.image to {TENSORFLOW_IMAGE}, the last of NVIDIA's that has it, or convert the "
        "model to ONNX",
    ),
    Symptom(
        codes.LOAD_FAILED,
        (
            r"unable to find backend library for backend '(?P<backend>[^']{1,64})'",
            r"unable to find 'libtriton_(?P<backend>\w{1,64})\.so'",
        ),
        "the Triton image has no {backend} backend",
        "set {settings}.image to an image that has it",
    ),
    Symptom(
        codes.ARTIFACT_CORRUPT,
        r"(Syntax|Indentation|Tab)Error: (?P<why>[^\n]{1,300}\.py, line \d{1,9}\))",
        "the model's source has a syntax error: {why}",
        "correct the syntax, for the version of Python in Triton's image",
    ),
    Symptom(
        codes.LOAD_FAILED,
        r"Invalid stub name",
        "Triton's Python backend refuses the name of a model or of an instance group: it may hold none of "
        ";|&$`<>()[]{{}}\\\"'*?~#!",
        "rename the ensemble's member, or the instance_group in the model's config",
    ),
    Symptom(
        codes.LOAD_FAILED,
        r"No module named '(?P<module>[\w.]{1,200})'",
        "the model imports {module}, which Triton's Python does not have",
        "name the package that provides {module} in spec.model.requirements, where `-r requirements.txt` "
        "takes the file beside the model; or install it in {settings}.image, or put it beside the model",
    ),
    Symptom(
        codes.LOAD_FAILED,
        r"(?i:\bout of memory)|Failed to allocate memory|std::bad_alloc",
        "the model does not fit in memory: {summary}",
        "run fewer instances of the model, or raise the memory in {settings}.resources, or use a larger GPU",
    ),
    Symptom(
        codes.LOAD_FAILED,
        _LABELS_OUTSIDE,
        "Triton refuses the label file of {tensor}, since it lies outside the model's folder or is a link",
        "put the file beside the config; on ModelMesh, which links every file, remove label_filename or set "
        "spec.modelMesh.staging",
    ),
    # Last, so that TensorRT's own words count where a log has both. Triton's reply has only these.
    Symptom(
        codes.LOAD_FAILED,
        r"unable to load plan file|unable to create TensorRT engine",
        "TensorRT could not read the plan, as happens when another version or kind of GPU built it, or the "
        "GPU's memory is full; Triton's log has the reason",
        "build the plan again with the TensorRT of {settings}.image, on the kind of GPU that serves it; if "
        "the log says that memory ran out, use a larger GPU",
    ),
)


def refuses_label_file(error: str) -> bool:
    """Return whether a load failed because a label file is not inside the model's folder."""
    return bool(re.search(_LABELS_OUTSIDE, error))

"""Errors from loading a model."""

from modelpact.contract import catalogue as codes
from modelpact.contract.symptoms.runtime import RUNTIME
from modelpact.contract.symptoms.symptom import GAP, NAMES, SET_DTYPE, SHAPE, TENSOR, WRONG_DTYPE, N, Symptom

SHAPE_AT_LOAD = (
    rf"tensor {TENSOR}: (?:the model expects {N} dimensions \(shape|for the model to support batching"
    rf"[^[]{{0,200}} is) (?P<observed>{SHAPE})"
)

LOAD = (
    *RUNTIME,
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
    Symptom(
        codes.DTYPE_MISMATCH,
        (
            rf"expects datatype (?P<expected>\w{{1,20}}) for \w{{1,6}} {TENSOR}, model provides "
            rf"(?P<observed>\w{{1,20}})",
            rf"unexpected datatype (?P<observed>\w{{1,20}}) for inference \w{{1,6}} {TENSOR}, expecting "
            r"(?P<expected>\w{1,20})",
        ),
        WRONG_DTYPE,
        SET_DTYPE,
    ),
    Symptom(
        codes.BATCH_AXIS_FIXED,
        rf"tensor {TENSOR}: for the model to support batching[^[]{{0,200}}(?P<observed>{SHAPE})",
        "batching is on, but {tensor} is {observed} in the model, with no free first axis",
    ),
    Symptom(
        codes.BATCH_AXIS_FIXED,
        r"model does not support batching while|model signature does not support batching"
        r"|configuration specified max-batch \d{1,9} but TensorRT engine only supports",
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
        r"No module named '(?P<module>[\w.]{1,200})'",
        "the model imports {module}, which Triton's Python does not have",
        "install the package that provides {module} in {settings}.image, or put it beside the model",
    ),
    Symptom(
        codes.LOAD_FAILED,
        r"(?i:out of memory)|Failed to allocate memory|std::bad_alloc",
        "the model does not fit in memory: {summary}",
        "run fewer instances of the model, or raise the memory in {settings}.resources, or use a larger GPU",
    ),
    Symptom(
        codes.LOAD_FAILED,
        r"unable to create TensorRT engine",
        "TensorRT could not read the plan; Triton's log has its reason",
        "build the plan with the TensorRT of {settings}.image, on the kind of GPU that serves it",
    ),
)

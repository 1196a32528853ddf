"""Work out the fields that `modelpact init` prints for a Hugging Face model. No I/O."""

from modelpact.api.deployment import Format, Model, Task
from modelpact.api.schema import Json
from modelpact.artifacts.initial_contract import contract_of
from modelpact.formats.huggingface.description import Description

_SENT = {
    Task.EMBEDDING: "Clients send text. What is beyond the model's tokens is cut off.",
    Task.TEXT_CLASSIFICATION: "Clients send text. What is beyond the model's tokens is cut off.",
    Task.RERANKING: "Clients send a query and a document in each row, and get that pair's score.",
    Task.IMAGE_CLASSIFICATION: "Clients send image files, such as JPEG or PNG. In JSON, send them in base64.",
}


def hugging_face_fields(description: Description, asked: Model) -> tuple[Json, dict[str, str]]:
    """Return the spec's fields, and the comments above them."""
    task, trust = description.task, {"trustRemoteCode": True} if asked.trust_remote_code else {}
    fields = {
        "model": {"format": str(Format.HUGGINGFACE), "task": str(task), **trust},
        "contract": contract_of(description.signature).dump_non_default(),
        "batching": {"maxBatchSize": 16 if task is Task.IMAGE_CLASSIFICATION else 64, "dynamic": {}},
    }
    notes = {
        "model": "Each pod installs PyTorch, which takes about 6 GB, unless `triton.image` has it.\n"
        "This is on the CPU. Add `triton: {gpu: {count: 1}}` for a GPU.",
        "contract": _SENT[task],
    }
    return fields, notes

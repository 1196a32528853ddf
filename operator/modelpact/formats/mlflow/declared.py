"""Work out how to call a model with no signature from the contract that is declared for it."""

from dataclasses import replace

from modelpact.api.contract import DType, Tensor
from modelpact.contract.interface import triton_shape
from modelpact.formats.mlflow.schema import Content, Field, Form, Schema


def declared_schema(inputs: list[Tensor], guess: Schema | None) -> Schema:
    """Make a schema of the contract's inputs. `guess` is what the model's other files tell of them."""
    fields = tuple(_field(tensor) for tensor in inputs)
    first, guessed = fields[0], {field.name: field for field in (guess.fields if guess else ())}
    if guess and guessed.keys() == {field.name for field in fields}:
        return replace(guess, fields=tuple(_as_guessed(field, guessed[field.name]) for field in fields))
    if guess and len(fields) == 1:
        if len(guess.fields) == 1:
            return replace(guess, fields=(_as_guessed(first, guess.fields[0]),))
        if first.shape[1:] == (len(guess.columns),):
            return replace(guess, fields=(replace(first, keys=guess.columns),))
    if all(field.shape[1:] in ((), (1,)) for field in fields):
        return Schema(Form.COLUMNS, fields, tuple(field.name for field in fields))
    return Schema(Form.TENSORS, fields if len(fields) > 1 else (replace(first, keys=()),))


def _field(tensor: Tensor) -> Field:
    content = Content.TEXT if tensor.dtype is DType.BYTES else Content.NUMBER
    shape = tuple(triton_shape(tensor.shape))
    return Field(tensor.name, (tensor.name,), tensor.dtype, shape, content, optional=tensor.optional)


def _as_guessed(field: Field, guess: Field) -> Field:
    """Have a declared tensor carry what the guessed one does."""
    content = guess.content if field.dtype is guess.dtype else field.content
    return replace(field, keys=guess.keys, content=content, is_array=guess.is_array)

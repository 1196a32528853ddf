"""One Triton config, laid over another."""

from typing import Any

from tritonclient.grpc.model_config_pb2 import ModelConfig


def overlay(config: ModelConfig, extra: ModelConfig) -> None:
    """Protobuf's own merge would repeat a tensor, its dims and every other list that both sides have."""
    for field, value in extra.ListFields():
        if field.name in ("input", "output"):
            _overlay_tensors(getattr(config, field.name), value)
        elif field.is_repeated and not _is_map(field):
            config.ClearField(field.name)
            getattr(config, field.name).extend(value)
        elif field.name == "dynamic_batching":
            config.dynamic_batching.SetInParent()
            _replace_fields(config.dynamic_batching, value)
        elif _is_map(field):
            getattr(config, field.name).MergeFrom(value)
        elif field.message_type:
            getattr(config, field.name).CopyFrom(value)
        else:
            setattr(config, field.name, value)


def _is_map(field: Any) -> bool:
    return bool(field.message_type and field.message_type.GetOptions().map_entry)


def _overlay_tensors(tensors: Any, extras: Any) -> None:
    by_name = {tensor.name: tensor for tensor in tensors}
    for extra in extras:
        _replace_fields(by_name[extra.name] if extra.name in by_name else tensors.add(), extra)


def _replace_fields(message: Any, extra: Any) -> None:
    for field, _ in extra.ListFields():
        message.ClearField(field.name)
    message.MergeFrom(extra)

"""Fields that every log line of a task carries, whoever writes the line."""

import logging
from collections.abc import Mapping
from contextvars import ContextVar

_FIELDS: ContextVar[Mapping[str, str] | None] = ContextVar("fields", default=None)


def set_log_context(**fields: str) -> None:
    """Set the fields of later log lines, for this task and those that it starts."""
    _FIELDS.set(fields)


def add_log_context(record: logging.LogRecord) -> bool:
    """Add the fields to a log record. This is a logging filter."""
    vars(record).update(_FIELDS.get() or {})
    return True

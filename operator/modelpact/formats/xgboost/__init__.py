"""An XGBoost model, in JSON, UBJSON or the binary format of releases before 3.1.

FIL gets a copy in the JSON of XGBoost 1, which every release of it reads.
"""

import re
from pathlib import Path

from modelpact.api.deployment import Format, Spec
from modelpact.formats import fil, lightgbm
from modelpact.formats.base import Artifact, FormatSpec, MalformedFileError, ModelConfig, corrupt_error
from modelpact.formats.contents import read_head
from modelpact.formats.xgboost.binary import BinaryDecoder
from modelpact.formats.xgboost.booster import forest_of
from modelpact.formats.xgboost.documents import Decoder, JsonDecoder, UbjsonDecoder

_JSON = rb"(\xef\xbb\xbf)?\s*"
_BEFORE_LEARNER = rb'("Config"\s*:\s*\{\s*|"version"\s*:\s*\[[\d\s,]*\]\s*,\s*)?'
# By how a file starts.
_DECODERS: dict[bytes, type[Decoder]] = {
    _JSON + rb"\{\s*" + _BEFORE_LEARNER + rb'"learner"\s*:\s*\{': JsonDecoder,
    rb"\{[iUIlL]\0{0,7}(\x07learner|\x06Config)\{": UbjsonDecoder,
    rb"(binf)?.{136}.\0{7}[a-z]+:[a-z]+.\0{7}(gbtree|dart|gblinear)": BinaryDecoder,
}
# What XGBoost writes that is no model, by the method that writes it.
_NO_MODELS = {
    "dump_model": _JSON + rb'(\[\s*("\s*)?\{\s*\\?"nodeid|booster\[0\]:\s)',
    "save_config": _JSON + rb'\{\s*"learner"\s*:\s*\{\s*"generic_param"',
}
_OWN_SUFFIXES = (".bst", ".ubj", ".xgb")
_PICKLE = b"\x80"


def _decoder_for(head: bytes) -> type[Decoder] | None:
    return next((decoder for start, decoder in _DECODERS.items() if re.match(start, head, re.DOTALL)), None)


def _method_that_wrote(head: bytes) -> str | None:
    return next((method for method, start in _NO_MODELS.items() if re.match(start, head)), None)


def _matches_content(head: bytes) -> bool:
    return bool(_decoder_for(head) or _method_that_wrote(head))


def _matches_name(path: Path) -> bool:
    if (suffix := path.suffix.lower()) not in fil.SUFFIXES:
        return False
    head = read_head(path)
    is_other = head.startswith(_PICKLE) or lightgbm.matches_content(head)
    return _matches_content(head) or (suffix in _OWN_SUFFIXES and not is_other)


def read_forest(path: Path) -> fil.Forest:
    """Read a model's file. Raises ViolationError or MalformedFileError."""
    head = read_head(path)
    if method := _method_that_wrote(head):
        problem = f"is what XGBoost's {method} gives, from which not even XGBoost can load a model"
        raise corrupt_error(path, problem, 'save the model with save_model("model.json")')
    if not (decoder := _decoder_for(head)):
        raise MalformedFileError("does not start as an XGBoost model does, in JSON, UBJSON or binary")
    try:
        return forest_of(path, decoder)
    except KeyError as error:
        raise MalformedFileError(f"lacks the field {error.args[0]}") from None
    except (ValueError, TypeError, IndexError, AttributeError, OverflowError, RecursionError):
        raise MalformedFileError("is damaged: a field does not hold what XGBoost writes there") from None


def _read(path: Path, spec: Spec, config: ModelConfig) -> Artifact:
    return fil.artifact_of(path, read_forest(path), spec, config)


SPEC = FormatSpec(
    format=Format.XGBOOST,
    is_fallback=True,
    name_test=_matches_name,
    matches_content=_matches_content,
    is_export=lambda path: not _method_that_wrote(read_head(path)),
    read=_read,
    backend=fil.BACKEND,
    exact_output_dims=True,
    adjust_config=fil.keep_last_axis,
    runs_locally=True,
    local_framework=fil.TREELITE,
)

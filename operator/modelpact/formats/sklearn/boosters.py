"""Read what XGBoost's and LightGBM's estimators keep inside their booster, and not in attributes."""

import re
import struct
from itertools import pairwise

from modelpact.formats.pickles.arrays import as_bytes, as_list
from modelpact.formats.pickles.objects import Instance, follow

# The categories of one of XGBoost's columns, in UBJSON: where each text starts, then the texts joined.
_TEXT_CATEGORIES = re.compile(
    rb"\x07offsets\[\$l#L.{8}((?:.{4})*?)L\0{7}\x06values\[\$i#L.{8}(.*)", re.DOTALL
)


def booster_of(step: Instance) -> Instance | None:
    booster = step if step.origin.name == "Booster" else step.get("_Booster")
    return booster if isinstance(booster, Instance) else None


def booster_number(step: Instance, name: str) -> int | None:
    """Return one of XGBoost's settings, such as num_feature. They are text in JSON or in UBJSON."""
    start = as_bytes(follow(booster_of(step), "handle"))
    found = re.search(name.encode() + rb'(?:":"|SL\0{7}.)(\d{1,9})', start, re.DOTALL)
    return int(found[1]) if found else None


def xgboost_texts(step: Instance, name: str) -> list[str]:
    """Return one of XGBoost's lists, such as feature_names. Empty before release 1.6."""
    start = as_bytes(follow(booster_of(step), "handle"))
    found = re.search(name.encode() + rb"\[#L.{8}", start, re.DOTALL)
    texts, position = [], found.end() if found else len(start)
    while start.startswith(b"SL", position):
        size = int.from_bytes(start[position + 2 : position + 10])
        position += 10 + size
        texts.append(start[position - size : position].decode(errors="replace"))
    return texts if position < len(start) else []


def coded_columns(step: Instance) -> list[int]:
    """Return the positions of the columns that XGBoost takes as categories, each by its code."""
    return [index for index, kind in enumerate(xgboost_texts(step, "feature_types")) if kind == "c"]


def xgboost_categories(step: Instance) -> dict[int, list[str]]:
    """Return the categories of each column that had texts for them. Empty before release 3.1."""
    start = as_bytes(follow(booster_of(step), "handle"))
    listed, end, _ = start.partition(b"\x03enc[#L")[2].partition(b"feature_segments")
    categories = {}
    for index, entry in enumerate(listed.split(b"{L" + bytes(7))[1:] if end else ()):
        if (found := _TEXT_CATEGORIES.match(entry)) and found[1]:
            bounds = pairwise(offset for (offset,) in struct.iter_unpack(">i", found[1]))
            categories[index] = [found[2][first:last].decode(errors="replace") for first, last in bounds]
    return categories


def xgboost_version(step: Instance) -> str | None:
    """Return the release that pickled an XGBoost model. It ends the settings, which come first."""
    start = as_bytes(follow(booster_of(step), "handle"))
    if found := re.search(rb"version\[#L\0{7}\x03i(.)i(.)i(.)", start, re.DOTALL):
        return ".".join(str(ord(part)) for part in found.groups())
    found = re.search(rb'"version":\[(\d{1,3},\d{1,3},\d{1,3})\]', start)
    return found[1].decode().replace(",", ".") if found else None


def lightgbm_header(step: Instance, name: str) -> list[str]:
    """Return the words of a line at the start of LightGBM's model, such as feature_names."""
    booster = booster_of(step)
    text = booster and booster.get("_handle", "handle")
    found = re.search(rf"^{name}=(.*)\n", text, re.MULTILINE) if isinstance(text, str) else None
    return found[1].split() if found else []


def lightgbm_categories(step: Instance) -> dict[int, object]:
    """Return the categories of each column that LightGBM was given with pandas' dtype `category`."""
    booster = booster_of(step)
    settings = follow(booster, "params")
    columns = as_list(settings.get("categorical_column")) if isinstance(settings, dict) else []
    categories = as_list(follow(booster, "pandas_categorical"))
    is_matched = len(columns) == len(categories) and all(type(column) is int for column in columns)
    return dict(zip(columns, categories, strict=True)) if is_matched else {}

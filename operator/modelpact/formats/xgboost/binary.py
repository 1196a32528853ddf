"""Read the binary format that XGBoost wrote by default before 2.1, and cannot read from 3.1."""

import struct
from array import array
from typing import Any

from modelpact.api.schema import Json
from modelpact.formats.fil import MAX_TREES
from modelpact.formats.xgboost.documents import Decoder

# XGBoost's structures, with the fields that are not needed left as padding.
_LEARNER = "<fIii4xIII104x"
_BOOSTER = "<ii152x"
_TREE = "<4xi12xi124x"
_NODE = "<4xiiIf"
_NODE_STATISTICS_BYTES = 16
_DEFAULT_LEFT = 1 << 31
_MAX_ATTRIBUTES = 1024


class BinaryDecoder(Decoder):
    """Reads the structures in the order in which XGBoost wrote them."""

    def outline(self) -> Json:
        if self._take(4) != b"binf":
            self._file.seek(0)
        base_score, features, classes, has_attributes, major, minor, targets = self._unpack(_LEARNER)
        objective, name = self._text(), self._text()
        booster: Json = {"name": name}
        learner = {
            "learner_model_param": {
                "base_score": repr(base_score),
                "num_feature": features,
                "num_class": classes,
                "num_target": targets,
            },
            "objective": {"name": objective},
            "gradient_booster": booster,
        }
        if name != "gblinear":
            booster["model"] = self._trees((major, minor))
            if name == "dart" and booster["model"]["trees"]:
                booster["weight_drop"] = self._numbers("f", self._size())
            pairs = min(self._size(), _MAX_ATTRIBUTES) if has_attributes else 0
            learner["attributes"] = {self._text(): self._text() for _ in range(pairs)}
        return {"learner": learner, "version": [major, minor]}

    def tree(self, offset: int) -> Json:
        self._file.seek(offset)
        nodes, _ = self._unpack(_TREE)
        data = self._take(nodes * struct.calcsize(_NODE))
        left, right, splits, conditions = zip(*struct.iter_unpack(_NODE, data), strict=True)
        return {
            "left_children": left,
            "right_children": right,
            "split_indices": [split & ~_DEFAULT_LEFT for split in splits],
            "default_left": [split >= _DEFAULT_LEFT for split in splits],
            "split_conditions": conditions,
        }

    def _trees(self, version: tuple[int, int]) -> Json:
        trees, parallel = self._unpack(_BOOSTER)
        if not 0 <= trees <= MAX_TREES:
            raise ValueError("too many trees")
        offsets = array("q")
        for _ in range(trees):
            offsets.append(self._file.tell())
            nodes, leaf_vector = self._unpack(_TREE)
            self._take(nodes * (struct.calcsize(_NODE) + _NODE_STATISTICS_BYTES))
            if leaf_vector and version < (2, 0):
                self._numbers("f", self._size())
        # Before 1.6 that field had another meaning.
        parameters = {"num_parallel_tree": parallel} if version >= (1, 6) else {}
        return {"trees": offsets, "tree_info": self._numbers("i", trees), "gbtree_model_param": parameters}

    def _unpack(self, layout: str) -> tuple[Any, ...]:
        return struct.unpack(layout, self._take(struct.calcsize(layout)))

    def _numbers(self, code: str, length: int) -> tuple[Any, ...]:
        data = self._take(4 * length)
        return struct.unpack(f"<{length}{code}", data)

    def _size(self) -> int:
        return int(self._unpack("<Q")[0])

    def _text(self) -> str:
        return self._take(self._size()).decode(errors="replace")

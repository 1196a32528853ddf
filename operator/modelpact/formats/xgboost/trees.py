"""One tree of an XGBoost model: check it, and write it as every release of FIL reads it."""

from array import array
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Self

from modelpact.api.schema import Json
from modelpact.formats.fil import Splits

_LEAF = -1
_NO_PARENT = 2**31 - 1
_MAX_CATEGORY = 2**24


@dataclass
class Tree:
    """The nodes that the root leads to, level by level. A leaf's condition is its value."""

    left: list[int] = field(default_factory=list)
    parents: list[int] = field(default_factory=lambda: [_NO_PARENT])
    features: list[int] = field(default_factory=list)
    conditions: "array[float]" = field(default_factory=lambda: array("f"))
    default_left: list[bool] = field(default_factory=list)
    # By node: the categories that go to its right child, which always follows its left.
    categories: dict[int, list[int]] = field(default_factory=dict)

    @classmethod
    def of(cls, fields: Json, features: int) -> Self:
        """Read a tree's fields, less the nodes that were pruned. Raises ValueError if they make no tree."""
        tree, categories = cls(), _categories(fields)
        left, right, conditions = (
            fields["left_children"],
            fields["right_children"],
            fields["split_conditions"],
        )
        indices, default_left = fields["split_indices"], fields["default_left"]
        order = [0]
        for position, node in enumerate(order):
            is_split = left[node] != _LEAF
            tree.left.append(len(order) if is_split else _LEAF)
            tree.features.append(int(indices[node]) if is_split else 0)
            tree.default_left.append(is_split and bool(default_left[node]))
            if is_split and node in categories:
                tree.categories[position] = categories[node]
            tree.conditions.append(0 if position in tree.categories else conditions[node])
            if is_split:
                order += left[node], right[node]
                tree.parents += position, position
                if len(order) > len(left):
                    raise ValueError("a cycle")
        if min(order) < 0 or min(tree.features) < 0 or max(tree.features) >= features:
            raise ValueError("a node or a feature that is not there")
        return tree

    def note_splits(self, splits: Splits) -> None:
        for node, feature in enumerate(self.features):
            if node in self.categories:
                splits.add_categories(feature, max(self.categories[node], default=0))
            elif self.left[node] != _LEAF:
                splits.add(feature, self.conditions[node])

    def change_leaves(self, weight: float, offset: float) -> None:
        """Multiply each leaf's value by `weight`, and then add `offset`."""
        for node, left in enumerate(self.left):
            if left == _LEAF:
                self.conditions[node] = self.conditions[node] * weight + offset

    def fields(self) -> Json:
        nodes = range(len(self.left))
        sizes = list(map(len, self.categories.values()))
        return {
            "tree_param": {"num_nodes": str(len(nodes)), "size_leaf_vector": "0"},
            "left_children": self.left,
            "right_children": [_LEAF if left == _LEAF else left + 1 for left in self.left],
            "parents": self.parents,
            "split_indices": self.features,
            "split_conditions": self.conditions.tolist(),
            "split_type": [int(node in self.categories) for node in nodes],
            "default_left": self.default_left,
            "categories": [category for listed in self.categories.values() for category in listed],
            "categories_nodes": list(self.categories),
            "categories_segments": list(accumulate(sizes, initial=0))[:-1],
            "categories_sizes": sizes,
            # FIL requires these, and predicts without them.
            **dict.fromkeys(("base_weights", "loss_changes", "sum_hessian"), [0.0] * len(nodes)),
        }


def _categories(fields: Json) -> dict[int, list[int]]:
    """Return the categories of each categorical split, by node."""
    listed = list(map(int, fields.get("categories", ())))
    nodes, starts, sizes = (fields.get(f"categories_{key}", ()) for key in ("nodes", "segments", "sizes"))
    if sum(map(abs, sizes)) > len(listed) or not all(0 <= category < _MAX_CATEGORY for category in listed):
        raise ValueError("categories that are not there")
    found = {
        node: listed[start : start + size] for node, start, size in zip(nodes, starts, sizes, strict=True)
    }
    return {node: found[node] for node, kind in enumerate(fields.get("split_type", ())) if kind}

"""Small models of trees, laid out as XGBoost and LightGBM write them."""

import json
import struct

# Its one split sends a first feature below 1,000 to the left, and a missing one too.
STUMP = {
    "base_weights": [0.0, 0.0, 0.0],
    "default_left": [1, 0, 0],
    "left_children": [1, -1, -1],
    "parents": [2**31 - 1, 0, 0],
    "right_children": [2, -1, -1],
    "split_conditions": [1000.0, -1.0, 2.0],
    "split_indices": [0, 0, 0],
    "tree_param": {"num_nodes": "3", "size_leaf_vector": "1"},
}


def xgboost(objective="binary:logistic", classes=0, rounds=1, tree=STUMP, base_score="5E-1", **learner):
    groups = list(range(max(classes, 1))) * rounds
    fields = {
        "attributes": {},
        "gradient_booster": {"model": {"tree_info": groups, "trees": [tree] * len(groups)}, "name": "gbtree"},
        "learner_model_param": {"base_score": base_score, "num_class": str(classes), "num_feature": "2"},
        "objective": {"name": objective},
    }
    return {"learner": fields | learner, "version": [2, 1, 0]}


def as_json(document, **options):
    return json.dumps(document, **options).encode()


def as_ubjson(value):
    if isinstance(value, dict):
        return b"{" + b"".join(as_ubjson(key)[1:] + as_ubjson(item) for key, item in value.items()) + b"}"
    if isinstance(value, str):
        return b"SL" + struct.pack(">q", len(value.encode())) + value.encode()
    if not isinstance(value, list):
        return b"l" + struct.pack(">i", value)
    if value and isinstance(value[0], float):
        return b"[$d#L" + struct.pack(f">q{len(value)}f", len(value), *value)
    return b"[#L" + struct.pack(">q", len(value)) + b"".join(map(as_ubjson, value))


def xgboost_binary():
    """The stump as XGBoost 0.90 saves it, with the margin 0 as its base score."""
    names = b"".join(struct.pack("<Q", len(name)) + name for name in (b"binary:logistic", b"gbtree"))
    nodes = [(-1, 1, 2, 1 << 31, 1000.0), (0, -1, -1, 0, -1.0), (0, -1, -1, 0, 2.0)]
    tree = struct.pack("<ii140x", 1, 3) + b"".join(struct.pack("<iiiIf", *node) for node in nodes) + bytes(48)
    return struct.pack("<fI128x", 0, 2) + names + struct.pack("<ii152x", 1, 1) + tree + bytes(4)


def lightgbm(objective="binary sigmoid:1", classes=1, **lines):
    tree = {
        "num_leaves": 2,
        "num_cat": 0,
        "split_feature": 0,
        "threshold": 1000,
        "decision_type": 2,
        "left_child": -1,
        "right_child": -2,
        "leaf_value": "-1 2",
    }
    body = "".join(f"{key}={value}\n" for key, value in (tree | lines).items())
    return (
        f"tree\nversion=v4\nnum_class={classes}\nmax_feature_idx=1\nobjective={objective}\n"
        f"feature_names=income age\ntree_sizes={' '.join(['99'] * classes)}\n\n"
        + "".join(f"Tree={index}\n{body}\n\n" for index in range(classes))
        + 'end of trees\n\nparameters:\n[boosting: gbdt]\nend of parameters\n\npandas_categorical:[["a=b"]]\n'
    ).encode()

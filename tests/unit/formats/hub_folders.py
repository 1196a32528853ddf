"""The files of Hugging Face models, with just enough in them for a reader."""

import json
import math


def safetensors(**shapes):
    header, end = {}, 0
    for name, shape in shapes.items():
        header[name] = {
            "dtype": "F32",
            "shape": shape,
            "data_offsets": [end, end := end + 4 * math.prod(shape)],
        }
    text = json.dumps(header).encode()
    return len(text).to_bytes(8, "little") + text + bytes(end)


WEIGHTS = safetensors(encoder=[8, 8], one=[1, 8], two=[2, 8])


def modules(*names):
    return [
        {
            "idx": number,
            "path": f"{number}_{name}" if number else "",
            "type": name if "." in name else f"sentence_transformers.models.{name}",
        }
        for number, name in enumerate(names)
    ]


def card(tag):
    return f"---\nlicense: mit\npipeline_tag: {tag}\n---\n# A model\n".encode()


def folder(architecture="BertModel", files=None, **config):
    """A model's files by path. Among `files`, None removes one, and what is not bytes becomes JSON."""
    config = {"architectures": [architecture] if architecture else None, "hidden_size": 8, **config}
    stored = {"config.json": config, "model.safetensors": WEIGHTS, "vocab.txt": b"a\n", **(files or {})}
    return {
        path: content if isinstance(content, bytes) else json.dumps(content).encode()
        for path, content in stored.items()
        if content is not None
    }


def embedder(files=None, **config):
    pooling = {"word_embedding_dimension": 8, "pooling_mode_mean_tokens": True}
    own = {"modules.json": modules("Transformer", "Pooling", "Normalize"), "1_Pooling/config.json": pooling}
    return folder(files=own | (files or {}), **config)


def classifier(files=None, **config):
    return folder("BertForSequenceClassification", files, **config)

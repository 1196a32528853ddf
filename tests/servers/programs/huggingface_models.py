"""Saves tiny Hugging Face models with the real libraries, and what those libraries answer for them.

Usage: python huggingface_models.py FOLDER NAME... It runs where the libraries are. FOLDER has
texts.json and images/. Each model goes to FOLDER/NAME, and its answers to FOLDER/NAME.npy.
"""

import json
import re
import shutil
import sys
from pathlib import Path

import numpy as np
import sentence_transformers as st
import torch
import transformers as tf
from sentence_transformers import models
from transformers.image_utils import load_image

ROOT = Path(sys.argv[1])
TEXTS = json.loads((ROOT / "texts.json").read_text())
IMAGES = sorted(map(str, (ROOT / "images").iterdir()))
PAIRS = list(zip(reversed(TEXTS), TEXTS, strict=True))
# Weights far from zero, so that answers differ with the input as a trained model's do.
SIZES = {
    "hidden_size": 16,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "intermediate_size": 32,
    "initializer_range": 0.5,
}
POSITIONS = 48
FULL_PRECISION = {"dtype": torch.float32}


def save_vocabulary(folder):
    """A cased tokenizer as early models have one: a vocab.txt, and no limit of tokens."""
    words = sorted({word for text in TEXTS for word in re.findall(r"\w+|\S", text.lower())})
    letters = [prefix + letter for prefix in ("", "##") for letter in "abcdefghijklmnopqrstuvwxyz"]
    tokens = dict.fromkeys(["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *letters, *words])
    folder.mkdir(exist_ok=True)
    (folder / "vocab.txt").write_text("\n".join(tokens), encoding="utf-8")
    (folder / "tokenizer_config.json").write_text('{"do_lower_case": false}')
    return len(tokens)


def bert(folder, kind, **settings):
    size = save_vocabulary(folder)
    return kind(tf.BertConfig(vocab_size=size, max_position_embeddings=POSITIONS, **SIZES, **settings))


def embeddings(folder, **options):
    model = st.SentenceTransformer(str(folder), model_kwargs=FULL_PRECISION, **options)
    return [model.encode(text) for text in TEXTS]


def scores(task, folder, inputs, **options):
    """A pipeline's scores, in the order of the classes."""
    pipeline = tf.pipeline(task, str(folder), **FULL_PRECISION)
    labels = pipeline.model.config.id2label
    answers = (pipeline([one], top_k=len(labels), **options)[0] for one in inputs)
    by_label = [{entry["label"]: entry["score"] for entry in answer} for answer in answers]
    return [[answer[labels[number]] for number in range(len(labels))] for answer in by_label]


def text_scores(folder):
    return scores("text-classification", folder, TEXTS, truncation=True, max_length=POSITIONS)


def embedder(folder):
    """Every setting of sentence-transformers that changes an answer."""
    base = folder.with_name("base")
    bert(base, tf.BertModel).save_pretrained(base)
    modules = [
        models.Transformer(str(base), max_seq_length=24, do_lower_case=True),
        models.Pooling(16, pooling_mode_cls_token=True, pooling_mode_mean_tokens=True),
        models.Dense(32, 12),
        models.Normalize(),
    ]
    prompts = {"prompts": {"query": "find the class: "}, "default_prompt_name": "query"}
    st.SentenceTransformer(modules=modules, **prompts).save(str(folder), create_model_card=False)
    shutil.rmtree(base)
    return embeddings(folder)


def classifier(folder):
    """Half precision, in shards."""
    model = bert(folder, tf.BertForSequenceClassification, id2label={0: "plants", 1: "wine", 2: "other"})
    model.half().save_pretrained(folder, max_shard_size="4KB")
    return text_scores(folder)


def reranker(folder):
    bert(folder, tf.BertForSequenceClassification, num_labels=1).save_pretrained(folder)
    model = st.CrossEncoder(str(folder))
    return [model.predict([pair]) for pair in PAIRS]


def vit(folder):
    labels = {0: "temple", 1: "flower", 2: "other"}
    config = tf.ViTConfig(image_size=32, patch_size=8, id2label=labels, **SIZES)
    tf.ViTForImageClassification(config).save_pretrained(folder)
    tf.ViTImageProcessor(size={"height": 32, "width": 32}).save_pretrained(folder)
    return scores("image-classification", folder, IMAGES)


def timm_resnet(folder):
    import timm

    model = timm.create_model("test_resnet", num_classes=4)
    torch.nn.init.normal_(model.fc.weight)
    names = {"label_names": ["north", "east", "south", "west"]}
    timm.models._hub.save_for_hf(model, folder, model_config=names, safe_serialization=True)
    model = timm.create_model(f"local-dir:{folder}", checkpoint_path=folder / "model.safetensors").eval()
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    return [model(transform(load_image(path))[None])[0].softmax(0).detach() for path in IMAGES]


def bare_encoder(folder):
    """No modules.json, and no pooler."""
    model = bert(folder, tf.BertModel)
    model.pooler = None
    model.save_pretrained(folder)
    return embeddings(folder)


def saved_reranker(folder):
    """As CrossEncoder saves one, with an activation of its own."""
    base = folder.with_name("base")
    bert(base, tf.BertForSequenceClassification, num_labels=1).save_pretrained(base)
    st.CrossEncoder(str(base), activation_fn=torch.nn.Tanh()).save(str(folder))
    shutil.rmtree(base)
    model = st.CrossEncoder(str(folder))
    return [model.predict([pair]) for pair in PAIRS]


def multi_label(folder):
    """BF16, with only a SentencePiece model, and positions that start after the padding's."""
    import sentencepiece

    folder.mkdir()
    with (folder / "sentencepiece.bpe.model").open("wb") as file:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(TEXTS), model_writer=file, vocab_size=150, minloglevel=2
        )
    settings = {"num_labels": 3, "problem_type": "multi_label_classification"}
    config = tf.XLMRobertaConfig(vocab_size=160, max_position_embeddings=POSITIONS + 2, **SIZES, **settings)
    tf.XLMRobertaForSequenceClassification(config).bfloat16().save_pretrained(folder)
    return text_scores(folder)


def decoder_classifier(folder):
    """Its config names no padding token, so it takes one row at a time."""
    size = save_vocabulary(folder)
    sizes = {"n_embd": 16, "n_layer": 1, "n_head": 2, "n_positions": POSITIONS, "initializer_range": 0.5}
    config = tf.GPT2Config(vocab_size=size, tokenizer_class="BertTokenizer", **sizes)
    tf.GPT2ForSequenceClassification(config).save_pretrained(folder)
    return text_scores(folder)


def regressor(folder):
    model = bert(folder, tf.BertForSequenceClassification, num_labels=1, problem_type="regression")
    model.save_pretrained(folder)
    return text_scores(folder)


def static_embedder(folder):
    base = folder.with_name("base")
    bert(base, tf.BertModel).save_pretrained(base)
    module = models.StaticEmbedding(tf.AutoTokenizer.from_pretrained(base), embedding_dim=8)
    st.SentenceTransformer(modules=[module]).save(str(folder), create_model_card=False)
    shutil.rmtree(base)
    return embeddings(folder)


def pickled(folder):
    model = bert(folder, tf.BertForSequenceClassification)
    model.save_pretrained(folder)
    (folder / "model.safetensors").unlink()
    torch.save(model.state_dict(), folder / "pytorch_model.bin")
    return text_scores(folder)


def own_code(folder):
    """Its class doubles the hidden states, so an answer shows whether that ran."""
    bert(folder, tf.BertModel).save_pretrained(folder)
    (folder / "doubling.py").write_text(
        "from transformers import BertModel\n\n\n"
        "class Doubling(BertModel):\n"
        "    def forward(self, input_ids=None, attention_mask=None, **options):\n"
        "        output = super().forward(input_ids, attention_mask, **options)\n"
        "        output.last_hidden_state = 2 * output.last_hidden_state\n"
        "        return output\n"
    )
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {"auto_map": {"AutoModel": "doubling.Doubling"}}))
    return embeddings(folder, trust_remote_code=True)


def lacking_a_layer(folder):
    """Its config says two layers, and its weights are of one."""
    model = bert(folder, tf.BertModel)
    model.config.num_hidden_layers = 2
    model.save_pretrained(folder)
    return []


for name in sys.argv[2:]:
    torch.manual_seed(0)
    np.save(ROOT / f"{name}.npy", np.array(globals()[name](ROOT / name), np.float32))

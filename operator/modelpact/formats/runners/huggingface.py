"""Serves a Hugging Face model with transformers or sentence-transformers."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import torch

from .hub_model import FOLDER, ROWS, HubRunner, random_weights_error
from .passes import plan_passes
from .shared import Arrays, RunnerError, decode_text

# For a model that states no limit, as one with relative positions may not.
MAX_TOKENS = 8192
# A tokenizer with no limit has one above this.
UNSET_LIMIT = 10**20
# Half precision is slow on a CPU, and its answers change with the other rows of a batch.
PRECISION = {"dtype": torch.float32}
# Has sentence-transformers run what it is given as one pass.
ONE_PASS = {"batch_size": ROWS, "convert_to_tensor": True, "show_progress_bar": False}


class TritonPythonModel(HubRunner):
    """The class that Triton's Python backend calls."""

    def load_model(self) -> None:
        trusted = self.parameters["huggingface_trust_remote_code"] == "true"
        self.options = {"trust_remote_code": trusted, "local_files_only": True}
        self.max_characters = int(self.parameters["huggingface_max_characters"])
        task = self.parameters["huggingface_task"]
        load, self.answer = {
            "feature-extraction": (self.load_embedder, self.embed),
            "text-ranking": (self.load_reranker, self.rerank),
            "text-classification": (self.load_text_classifier, self.classify_texts),
            "image-classification": (self.load_image_classifier, self.classify_images),
        }[task]
        with refusing_random_weights(task):
            load()

    def predict(self, inputs: Arrays) -> Any:
        return self.answer(inputs)

    def texts(self, inputs: Arrays, name: str) -> list[str]:
        texts: list[str] = decode_text(name, inputs[name]).ravel().tolist()
        if (longest := max(map(len, texts))) > self.max_characters:
            raise RunnerError(f"{name} has {longest:,} characters, and the limit is {self.max_characters:,}")
        return texts

    def in_passes(
        self, run: Callable[[list[Any]], Any], items: list[Any], lengths: Iterable[int], most_rows: int = ROWS
    ) -> Any:
        """Run items of like length together, and return the answers in the items' order."""
        passes = plan_passes(list(lengths), most_rows, on_cpu=self.gpu is None)
        answers = [run([items[row] for row in rows]).reshape(len(rows), -1) for rows in passes]
        return torch.cat(answers)[np.argsort(np.concatenate(passes)).tolist()]

    def load_embedder(self) -> None:
        from sentence_transformers import SentenceTransformer

        self.model = SentenceTransformer(FOLDER, device=self.device, model_kwargs=PRECISION, **self.options)
        prepare_encoder(self.model)

    def embed(self, inputs: Arrays) -> Any:
        texts = self.texts(inputs, "text")
        return self.in_passes(partial(self.model.encode, **ONE_PASS), texts, map(len, texts))

    def load_reranker(self) -> None:
        from sentence_transformers import CrossEncoder

        self.model = CrossEncoder(FOLDER, device=self.device, model_kwargs=PRECISION, **self.options)
        prepare_encoder(self.model)

    def rerank(self, inputs: Arrays) -> Any:
        queries, documents = self.texts(inputs, "query"), self.texts(inputs, "document")
        pairs = [
            shorten_pair(self.model.tokenizer, query, documents[row]) for row, query in enumerate(queries)
        ]
        lengths = (len(query) + len(document) for query, document in pairs)
        return self.in_passes(partial(self.model.predict, **ONE_PASS), pairs, lengths)

    def load_classifier(self, kind: Any) -> None:
        self.model = kind.from_pretrained(FOLDER, **PRECISION, **self.options).to(self.device).eval()

    def load_text_classifier(self) -> None:
        from transformers import AutoModelForSequenceClassification, AutoTokenizer

        self.load_classifier(AutoModelForSequenceClassification)
        # Padding on the left would move the positions of a short text's tokens.
        self.tokenizer = AutoTokenizer.from_pretrained(FOLDER, padding_side="right", **self.options)
        limit_tokens(self.tokenizer, self.model)
        self.may_pad = (
            "attention_mask" in self.tokenizer.model_input_names
            and self.tokenizer.pad_token_id is not None
            # A decoder finds its last token by the config's id.
            and self.tokenizer.pad_token_id == getattr(self.model.config, "pad_token_id", None)
        )

    def classify_texts(self, inputs: Arrays) -> Any:
        texts = self.texts(inputs, "text")

        def logits(batch: list[str]) -> Any:
            tokens = self.tokenizer(batch, padding=self.may_pad, truncation=True, return_tensors="pt")
            return self.model(**tokens.to(self.device)).logits

        return self.activation(self.in_passes(logits, texts, map(len, texts), ROWS if self.may_pad else 1))

    def load_image_classifier(self) -> None:
        from transformers import AutoImageProcessor, AutoModelForImageClassification

        self.load_classifier(AutoModelForImageClassification)
        self.processor = AutoImageProcessor.from_pretrained(FOLDER, **self.options)

    def classify_images(self, inputs: Arrays) -> Any:
        from .images import decode_image

        # One at a time, so that only one image is in memory at its full size.
        images = [self.processor(decode_image(file), return_tensors="pt") for file in inputs["image"].flat]
        # A processor that does not crop gives images of several sizes.
        rows = ROWS if len({image["pixel_values"].shape for image in images}) == 1 else 1
        logits = []
        for start in range(0, len(images), rows):
            batch = images[start : start + rows]
            pixels = {key: torch.cat([image[key] for image in batch]).to(self.device) for key in batch[0]}
            logits.append(self.model(**pixels).logits)
        return self.activation(torch.cat(logits))


@contextmanager
def refusing_random_weights(task: str) -> Iterator[None]:
    """Fail a load that leaves weights at random, of which transformers only warns.

    sentence-transformers does not pass on what its loads found, so the method that they all call is wrapped.
    """
    from transformers import PreTrainedModel

    original = vars(PreTrainedModel)["from_pretrained"]

    def load(kind: type, *arguments: Any, **options: Any) -> Any:
        model, found = original.__func__(kind, *arguments, **{**options, "output_loading_info": True})
        # Embeddings are pooled from the tokens, so they need none of BERT's pooler.
        unused = ("pooler.",) if task == "feature-extraction" else ()
        missing = [name for name in found["missing_keys"] if not name.startswith(unused)]
        if random := [*missing, *map(str, found["mismatched_keys"])]:
            raise random_weights_error(kind.__name__, random)
        return model

    PreTrainedModel.from_pretrained = classmethod(load)
    try:
        yield
    finally:
        PreTrainedModel.from_pretrained = original


def prepare_encoder(encoder: Any) -> None:
    """Check that a model of sentence-transformers takes only text, and limit its tokens."""
    from transformers import PreTrainedModel

    # Such a model takes a text that looks like an address or a path for a file to open.
    if media := {"image", "audio", "video"}.intersection(getattr(encoder, "modalities", ())):
        raise RunnerError(
            f"the model also takes {' and '.join(sorted(media))}, and only text models are served"
        )
    for module in encoder.modules():
        if isinstance(module, PreTrainedModel):
            return limit_tokens(encoder.tokenizer, module)


def shorten_pair(tokenizer: Any, query: str, document: str) -> tuple[str, ...]:
    """Drop from two long texts what the tokenizer would cut off anyway.

    It pairs each cut-off piece of one with each piece of the other, which can take gigabytes.
    """
    limit, texts = tokenizer.model_max_length, (query, document)
    if len(query) * len(document) <= (4 * limit) ** 2 or not tokenizer.is_fast:
        return texts
    tokens = tokenizer(list(texts), add_special_tokens=False, return_offsets_mapping=True, verbose=False)
    shortened, fewest = [], min(map(len, tokens["offset_mapping"]))
    for index, offsets in enumerate(tokens["offset_mapping"]):
        # The longer one stays so, since an odd token goes to it.
        text, kept = texts[index], (3 if len(offsets) > fewest else 2) * limit
        if len(offsets) > kept:
            text = (
                text[: offsets[kept][0]]
                if tokenizer.truncation_side == "right"
                else text[offsets[-kept][0] :]
            )
        shortened.append(text)
    return tuple(shortened)


def limit_tokens(tokenizer: Any, model: Any) -> None:
    """Give a limit to a tokenizer that has none, and lower one that is beyond the model's positions."""
    positions = max(getattr(model.config, "max_position_embeddings", None) or 0, 0) or MAX_TOKENS
    if tokenizer.model_max_length > UNSET_LIMIT:
        tokenizer.model_max_length = positions
    for name, table in model.named_modules():
        if name.endswith(("position_embeddings", "wpe")) and isinstance(table, torch.nn.Embedding):
            # RoBERTa and its kin count positions from after the padding's index.
            first = 0 if table.padding_idx is None else table.padding_idx + 1
            tokenizer.model_max_length = min(tokenizer.model_max_length, positions - first)

"""Converts SmolLM2 to GGUF with 8-bit matrices: `to_gguf.py FOLDER TARGET [DAMAGE]`.

conda-forge's llama.cpp has no converter. DAMAGE is a key of `DAMAGES` or of `ENDS_OF_TURN`.
"""

import json
import sys
from pathlib import Path

import gguf
import numpy as np

# Each takes a tensor's name and values, and spoils them as a faulty conversion would.
DAMAGES = {
    "swapped-halves": lambda name, values: np.roll(values, len(values) // 2, 0) if "down" in name else values,
    "two-bit": lambda name, values: rounded(values, levels=3) if name.startswith("blk") else values,
}
# Each gives the GGUF a wrong end-of-sequence id, and this name for the token that really ends a turn.
END_OF_TURN = "<|im_end|>"
ENDS_OF_TURN = {"wrong-eos": END_OF_TURN, "wrong-eos-own-name": "<|turn_over|>"}


def rounded(values, levels):
    step = np.abs(values).max(-1, keepdims=True) / (levels // 2)
    return np.round(values / step) * step


def read_tensors(path):
    """Yield each BF16 tensor of a safetensors file, as FP32."""
    data = np.memmap(path, np.uint8, "r")
    start = 8 + int(data[:8].view("<u8")[0])
    header = json.loads(data[8:start].tobytes())
    header.pop("__metadata__", None)
    for name, entry in header.items():
        first, end = entry["data_offsets"]
        halves = data[start + first : start + end].view("<u2")
        yield name, (halves.astype("<u4") << 16).view("<f4").reshape(entry["shape"])


def interleaved(rows, heads):
    """Reorder a projection's rows: llama.cpp rotates neighbours, and transformers the halves of a head."""
    return rows.reshape(heads, 2, -1, rows.shape[1]).swapaxes(1, 2).reshape(rows.shape)


def add_sizes(writer, config):
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])


def add_tokenizer(writer, folder, config, damage):
    def read(name):
        text = (folder / name).read_text()
        return json.loads(text.replace(END_OF_TURN, ENDS_OF_TURN.get(damage, END_OF_TURN)))

    tokenizer = read("tokenizer.json")
    vocabulary, special = (
        tokenizer["model"]["vocab"],
        {token["content"] for token in tokenizer["added_tokens"]},
    )
    tokens = sorted(vocabulary, key=vocabulary.get)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types(
        [gguf.TokenType.CONTROL if token in special else gguf.TokenType.NORMAL for token in tokens]
    )
    writer.add_token_merges(tokenizer["model"]["merges"])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(0 if damage in ENDS_OF_TURN else config["eos_token_id"])
    writer.add_add_bos_token(False)
    writer.add_chat_template(read("tokenizer_config.json")["chat_template"])


def add_weights(writer, folder, config, damage):
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    for source, values in read_tensors(folder / "model.safetensors"):
        name = names.get_name(source, try_suffixes=[".weight"])
        if values.ndim == 1:
            writer.add_tensor(name, values)
            continue
        if count := heads.get(source.split(".")[-2]):
            values = interleaved(values, count)
        if damage in DAMAGES:
            values = DAMAGES[damage](name, values)
        kind = gguf.GGMLQuantizationType.Q8_0
        writer.add_tensor(name, gguf.quantize(values, kind), raw_dtype=kind)


def convert(folder, target, damage=None):
    folder = Path(folder)
    config = json.loads((folder / "config.json").read_text())
    writer = gguf.GGUFWriter(target, "llama")
    add_sizes(writer, config)
    add_tokenizer(writer, folder, config, damage)
    add_weights(writer, folder, config, damage)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    convert(*sys.argv[1:])

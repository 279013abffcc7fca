#!/usr/bin/env python3
"""Export tiny models of many architectures with random weights, and check fuselift against ONNX Runtime on them.

architectures.py export DIR [NAME]...    with both of PyTorch's exporters, and dynamic axes
architectures.py check DIR [NAME]...     on inputs of two shapes
"""

import argparse
import sys
import warnings
from pathlib import Path
from typing import Any

import numpy as np

Settings = dict[str, Any]
ENCODER: Settings = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 4, "intermediate_size": 48}
TEXT: Settings = {**ENCODER, "vocab_size": 100}
DECODER: Settings = {**TEXT, "num_key_value_heads": 2, "use_cache": False}
PATCHES: Settings = {**ENCODER, "image_size": 32, "patch_size": 8}
SEQ2SEQ: Settings = {"vocab_size": 100, "d_model": 32, "encoder_layers": 1, "decoder_layers": 1, "use_cache": False}
SEQ2SEQ |= {"encoder_attention_heads": 4, "decoder_attention_heads": 4, "encoder_ffn_dim": 48, "decoder_ffn_dim": 48}
WAVE: Settings = {**ENCODER, "conv_dim": (16, 16), "conv_stride": (5, 2), "conv_kernel": (10, 3)}
WAVE |= {"num_conv_pos_embeddings": 16, "num_conv_pos_embedding_groups": 2}
STAGES: Settings = {"hidden_sizes": [8, 16], "depths": [1, 1]}

# The model type in transformers, the kind of its inputs, and its settings.
MODELS: dict[str, tuple[str, Settings]] = {
    "bert": ("text", TEXT),
    "roberta": ("text", TEXT),
    "mpnet": ("text", TEXT),
    "deberta-v2": ("text", {**TEXT, "relative_attention": True, "position_buckets": 8, "pos_att_type": ["p2c", "c2p"]}),
    "modernbert": ("text", {**TEXT, "num_hidden_layers": 2, "pad_token_id": 0, "local_attention": 4}),
    "gpt2": ("text", {**TEXT, "use_cache": False}),
    "llama": ("text", DECODER),
    "t5": ("pair", {**TEXT, "d_kv": 8, "d_ff": 48, "num_decoder_layers": 1, "use_cache": False}),
    "bart": ("pair", SEQ2SEQ),
    "vit": ("square", PATCHES),
    "dinov2": ("image", PATCHES),
    "swin": ("square", {"image_size": 32, "embed_dim": 8, "depths": [2, 1], "num_heads": [2, 2], "window_size": 4}),
    "convnext": ("image", {**STAGES, "num_stages": 2}),
    "resnet": ("image", {**STAGES, "embedding_size": 8}),
    "mobilenet_v2": ("image", {"depth_multiplier": 0.25, "initializer_range": 0.2}),
    "segformer": ("image", {**STAGES, "num_encoder_blocks": 2, "num_attention_heads": [1, 2]}),
    "whisper": ("speech", {**SEQ2SEQ, "num_mel_bins": 8, "max_source_positions": 10, "pad_token_id": 0}),
    "wav2vec2": ("wave", WAVE),
    "wavlm": ("wave", WAVE),
}


def inputs(kind: str, batch: int, length: int) -> dict[str, tuple[np.ndarray, dict[int, str]]]:
    """Each input, with the names of its dynamic axes."""
    random = np.random.default_rng(length)
    tokens = {0: "batch", 1: "tokens"}
    mask = (np.arange(length) < length - np.arange(batch)[:, None]).astype(np.int64)
    text = {"input_ids": (random.integers(3, 100, (batch, length)), tokens), "attention_mask": (mask, tokens)}
    target = {"decoder_input_ids": (random.integers(3, 100, (batch, length - 2)), {0: "batch", 1: "targets"})}

    def floats(*shape: int) -> np.ndarray:
        return random.standard_normal((batch, *shape), np.float32)

    return {
        "text": text,
        "pair": text | target,
        "square": {"pixel_values": (floats(3, 32, 32), {0: "batch"})},
        "image": {"pixel_values": (floats(3, 8 * length, 8 * length + 16), {0: "batch", 2: "height", 3: "width"})},
        "speech": {"input_features": (floats(8, 20), {0: "batch"})} | target,
        "wave": {"input_values": (floats(50 * length), {0: "batch", 1: "samples"})},
    }[kind]


def export(folder: Path, name: str, is_dynamo: bool) -> None:
    import torch
    import transformers

    kind, settings = MODELS[name]
    feeds = inputs(kind, 2, 8)

    class Positional(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.model = transformers.AutoModel.from_config(transformers.AutoConfig.for_model(name, **settings))

        def forward(self, *values: torch.Tensor) -> Any:
            return self.model(**dict(zip(feeds, values))).last_hidden_state

    shapes = tuple(dict.fromkeys(axes, torch.export.Dim.AUTO) for _, axes in feeds.values())
    options: Settings = {"dynamic_axes": {key: axes for key, (_, axes) in feeds.items()}, "opset_version": 17}
    if is_dynamo:
        options = {"dynamic_shapes": (shapes,), "external_data": False, "verbose": False}
    path = folder / f"{name}.{'dynamo' if is_dynamo else 'script'}.onnx"
    example = tuple(torch.from_numpy(value) for value, _ in feeds.values())
    torch.onnx.export(Positional().eval(), example, path, input_names=list(feeds), dynamo=is_dynamo, **options)


def difference(path: Path) -> float:
    """The largest error over two shapes, relative to the largest output."""
    import onnxruntime

    import fuselift

    ours, theirs = fuselift.InferenceSession(str(path)), onnxruntime.InferenceSession(path)
    errors = []
    for batch, length in [(2, 8), (3, 11)]:
        available = inputs(MODELS[path.name.split(".")[0]][0], batch, length)
        feeds = {value.name: available[value.name][0] for value in theirs.get_inputs()}
        got, want = ours.run(None, feeds)[0], theirs.run(None, feeds)[0]
        errors.append(np.abs(got - want).max() / np.abs(want).max() if got.shape == want.shape else np.inf)
    return float(np.max(errors))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("command", choices=["export", "check"])
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", default=list(MODELS))
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    options.folder.mkdir(parents=True, exist_ok=True)
    failures = 0
    for exporter in ["script", "dynamo"]:
        for name in options.names:
            path = options.folder / f"{name}.{exporter}.onnx"
            try:
                if options.command == "export" and not path.exists():
                    export(options.folder, name, exporter == "dynamo")
                elif options.command == "check" and path.exists():
                    error = difference(path)
                    failures += not error < 1e-4
                    print(f"{path.stem}: {error:.1e}", flush=True)
            except Exception as error:  # noqa: BLE001 - one model's failure must not hide the others
                failures += 1
                print(f"{path.stem}: {type(error).__name__}: {str(error)[:400]}", flush=True)
    sys.exit(failures > 0)


if __name__ == "__main__":
    main()

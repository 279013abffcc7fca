#!/usr/bin/env python3
"""Fetch public pretrained models as ONNX, and run them on fuselift beside ONNX Runtime.

    models.py fetch DIR [NAME...]                 write DIR/NAME/model.onnx, inputs x*.npy, outputs y*.npy
    models.py compare DIR [NAME...] [--threads N] check and time them through the Python packages

The minilm_* blocks are fusible subgraphs cut from the first layer of all-MiniLM-L6-v2, with its
weights and the activations of a real sentence. Expected outputs come from ONNX Runtime.
"""

import argparse
import importlib
import os
import shutil
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime

from compare import median_us

MINILM = "Xenova/all-MiniLM-L6-v2"
SENTENCE = "A fused kernel reads each input once and keeps what it computes in registers. " * 9


def tokens(repo: str) -> dict[str, np.ndarray]:
    from transformers import AutoTokenizer

    encoded = AutoTokenizer.from_pretrained(repo)(SENTENCE, truncation=True, max_length=128, return_tensors="np")
    return {name: np.asarray(value, np.int64) for name, value in encoded.items()}


def minilm(path: Path, file: str = "model.onnx") -> dict[str, np.ndarray]:
    from huggingface_hub import hf_hub_download

    shutil.copyfile(hf_hub_download(MINILM, f"onnx/{file}"), path)
    return tokens("sentence-transformers/all-MiniLM-L6-v2")


def minilm_padded(path: Path) -> dict[str, np.ndarray]:
    """A batch of four whose sentences end at different lengths."""
    feeds = {name: np.repeat(value, 4, axis=0) for name, value in minilm(path).items()}
    keep = np.arange(128) < np.array([[128], [77], [30], [5]])
    return {name: value * keep for name, value in feeds.items()}


def minilm_block(path: Path, marker: str, occurrence: int) -> dict[str, np.ndarray]:
    """Cut out the connected elementwise and reduction nodes around one node of type `marker`."""
    feeds = minilm(path)
    model = onnx.load(path)
    fusible = {"Add", "Sub", "Mul", "Div", "Pow", "Sqrt", "Erf", "ReduceMean", "Softmax"}
    nodes = list(model.graph.node)
    maker = {name: i for i, node in enumerate(nodes) for name in node.output}
    weights = {w.name: w for w in model.graph.initializer}

    seed = [i for i, node in enumerate(nodes) if node.op_type == marker][occurrence]
    earlier_outputs = {node.input[0] for node in nodes[:seed] if node.op_type == "MatMul"}
    last = next(i for i in range(seed, len(nodes)) if nodes[i + 1].op_type not in fusible | {"Constant"})
    inside, inputs, todo = set(), [], [nodes[last].output[0]]
    while todo:
        name = todo.pop()
        if name in weights or name in inputs or maker[name] in inside:
            continue
        node = nodes[maker[name]]
        is_mask = node.op_type == "Mul" and marker == "Softmax"
        if node.op_type not in fusible | {"Constant"} or name in earlier_outputs or is_mask:
            inputs.append(name)
            continue
        inside.add(maker[name])
        todo += node.input

    model.graph.output.extend(onnx.helper.make_empty_tensor_value_info(name) for name in inputs)
    values = onnxruntime.InferenceSession(model.SerializeToString()).run(inputs, feeds)
    renamed = {name: f"x{i}" for i, name in enumerate(inputs)} | {nodes[last].output[0]: "y0"}
    block = [nodes[i] for i in sorted(inside)]
    for node in block:
        node.input[:] = [renamed.get(name, name) for name in node.input]
        node.output[:] = [renamed.get(name, name) for name in node.output]
    describe = partial(onnx.helper.make_tensor_value_info, elem_type=onnx.TensorProto.FLOAT)
    dims = [["seq" if d == 128 else d for d in value.shape] for value in values]
    used = {name for node in block for name in node.input}
    graph = onnx.helper.make_graph(
        block,
        path.parent.name,
        [describe(f"x{i}", shape=shape) for i, shape in enumerate(dims)],
        [describe("y0", shape=None)],
        [w for name, w in weights.items() if name in used],
    )
    onnx.save(onnx.helper.make_model(graph, opset_imports=model.opset_import, ir_version=model.ir_version), path)
    return {f"x{i}": value for i, value in enumerate(values)}


def exported(path: Path, repo: str, loader: str, feed: Callable[[], dict], **config: Any) -> dict[str, np.ndarray]:
    """Export with PyTorch's own exporter, which puts the weights in a file beside the model."""
    import torch
    import transformers

    model = getattr(transformers, loader).from_pretrained(repo, attn_implementation="eager", **config).eval()
    feeds = feed()

    class FirstOutput(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.model = model

        def forward(self, *args: Any) -> Any:
            return self.model(**dict(zip(feeds, args)))[0]

    args = tuple(torch.from_numpy(x) for x in feeds.values())
    torch.onnx.export(FirstOutput().eval(), args, path, input_names=list(feeds), output_names=["y0"], verbose=False)
    return feeds


def decoder(path: Path, repo: str) -> dict[str, np.ndarray]:
    """Export one step of a language model, with past keys and values. The feeds are a step after 128 tokens."""
    import torch
    import transformers

    model = transformers.AutoModelForCausalLM.from_pretrained(repo, attn_implementation="eager").eval()

    def flattened(cache: Any) -> list[Any]:
        return [tensor for layer in cache.layers for tensor in (layer.keys, layer.values)]

    class Step(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.model = model

        def forward(self, input_ids: Any, attention_mask: Any, position_ids: Any, past: list[Any]) -> Any:
            cache = transformers.DynamicCache()
            for layer, (keys, values) in enumerate(zip(past[::2], past[1::2])):
                cache.update(keys, values, layer)
            result = self.model(
                input_ids, past_key_values=cache, attention_mask=attention_mask, position_ids=position_ids
            )
            return result.logits, *flattened(result.past_key_values)

    def step(prompt: Any, length: int) -> tuple[Any, ...]:
        with torch.no_grad():
            past = flattened(model(prompt).past_key_values)
        batch, start = prompt.shape
        positions = torch.arange(start, start + length).repeat(batch, 1)
        return prompt[:, :length].clone(), torch.ones(batch, start + length, dtype=torch.int64), positions, past

    prompt = torch.from_numpy(tokens(repo)["input_ids"])
    # The exporter takes a size of 0 or 1 for a constant.
    example = step(prompt[:, :5].repeat(2, 1), 3)
    parts = [f"{layer}.{part}" for layer in range(len(example[-1]) // 2) for part in ("key", "value")]
    names = ["input_ids", "attention_mask", "position_ids", *(f"past_key_values.{part}" for part in parts)]
    new, old = {0: "batch", 1: "sequence"}, {0: "batch", 2: "past_sequence"}
    torch.onnx.export(
        Step().eval(),
        example,
        path,
        input_names=names,
        output_names=["logits", *(f"present.{part}" for part in parts)],
        dynamic_shapes=(new, {0: "batch", 1: "total_sequence"}, new, [old] * len(parts)),
        verbose=False,
    )
    *feeds, past = step(prompt, 1)
    return {name: tensor.contiguous().numpy() for name, tensor in zip(names, [*feeds, *past])}


def picture() -> dict[str, np.ndarray]:
    return {"pixel_values": np.random.default_rng(0).normal(size=(1, 3, 224, 224)).astype("float32")}


MODELS: dict[str, Callable] = {
    "minilm_gelu": partial(minilm_block, marker="Erf", occurrence=0),
    "minilm_layernorm": partial(minilm_block, marker="Sqrt", occurrence=1),
    "minilm_softmax": partial(minilm_block, marker="Softmax", occurrence=0),
    "minilm": minilm,
    "minilm_padded": minilm_padded,
    "minilm_int8": partial(minilm, file="model_quantized.onnx"),
    "resnet50": partial(exported, repo="microsoft/resnet-50", loader="AutoModelForImageClassification", feed=picture),
    "distilgpt2": partial(
        exported,
        repo="distilbert/distilgpt2",
        loader="AutoModelForCausalLM",
        feed=lambda: {"input_ids": tokens("distilbert/distilgpt2")["input_ids"]},
        use_cache=False,
    ),
    "distilgpt2_past": partial(decoder, repo="distilbert/distilgpt2"),
}


def fetch(name: str, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    feeds = MODELS[name](folder / "model.onnx")
    session = onnxruntime.InferenceSession(folder / "model.onnx")
    feeds = {i.name: feeds[i.name] for i in session.get_inputs()}
    for prefix, arrays in (("x", feeds.values()), ("y", session.run(None, feeds))):
        for i, array in enumerate(arrays):
            np.save(folder / f"{prefix}{i}.npy", array)


def check(folder: Path, got: np.ndarray) -> tuple[bool, float]:
    """Whether this is the model's first output, and its relative error."""
    want = np.load(folder / "y0.npy")
    error = float(np.linalg.norm(got - want) / np.linalg.norm(want)) if got.shape == want.shape else np.inf
    return error < (0.1 if "int8" in folder.name else 1e-4), error


def compare(folder: Path, threads: int) -> tuple[bool, float]:
    """Print one row. Returns whether fuselift is right, and its speed as a multiple of ONNX Runtime's."""
    calls, first_ms = {}, {}
    for file in folder.glob("model.*"):
        file.read_bytes()  # neither engine pays for a cold disk
    for package in ("fuselift", "onnxruntime"):
        runtime = importlib.import_module(package)
        options = runtime.SessionOptions()
        options.intra_op_num_threads = threads
        start = time.perf_counter()
        session = runtime.InferenceSession(str(folder / "model.onnx"), options)
        feeds = {v.name: np.load(folder / f"x{i}.npy") for i, v in enumerate(session.get_inputs())}
        calls[package] = partial(session.run, None, feeds)
        calls[package]()
        first_ms[package] = (time.perf_counter() - start) * 1e3

    us = dict.fromkeys(calls, float("inf"))
    for package in list(calls) * 3:
        time.sleep(0.3)  # the other engine's threads stop spinning
        us[package] = min(us[package], median_us(calls[package], 0.5))
    right, error = check(folder, calls["fuselift"]()[0])
    speed = us["onnxruntime"] / us["fuselift"]
    print(
        f"{folder.name:18} {us['fuselift'] / 1e3:9.3f} ms, ort {us['onnxruntime'] / 1e3:9.3f} ms, {speed:5.2f}x;"
        f" load and first run {first_ms['fuselift']:.0f} ms, ort {first_ms['onnxruntime']:.0f} ms;"
        f" error {error:.1e}{'' if right else ' WRONG'}"
    )
    return right, speed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("command", choices=["fetch", "compare"])
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--threads", type=int, default=1)
    options = parser.parse_args()
    if options.command == "compare":
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: options.threads])
    names = options.names or MODELS
    if options.command == "fetch":
        for name in names:
            fetch(name, options.folder / name)
    else:
        right = [compare(options.folder / name, options.threads)[0] for name in names]
        sys.exit(not all(right))


if __name__ == "__main__":
    main()

"""`torch.compile` with the fuselift back end, beside Inductor and eager PyTorch, on pretrained models.

first: the first call in a new process, with empty caches. fuselift's process has nothing on its PATH.
later: the median of later calls. The contestants take turns in one process.

Each result, and each gradient, is checked against eager's. Inductor needs a C++ compiler.
"""

import argparse
import copy
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from typing import NamedTuple

import torch
import transformers

MINILM, GPT2 = "sentence-transformers/all-MiniLM-L6-v2", "distilbert/distilgpt2"
COMPILERS = ["inductor", "fuselift"]
# Of the largest element of any tensor of a call: some gradients are nothing but rounding errors.
TOLERANCE = 1e-4
NEW_TOKENS = 32

Call = Callable[[], list[torch.Tensor]]


class Case(NamedTuple):
    model: str
    task: str
    batch: int
    length: int


CASES = {
    "minilm_1x32": Case(MINILM, "infer", 1, 32),
    "minilm_8x128": Case(MINILM, "infer", 8, 128),
    "minilm_train_8x64": Case(MINILM, "train", 8, 64),
    "distilgpt2_1x128": Case(GPT2, "infer", 1, 128),
    "distilgpt2_train_1x128": Case(GPT2, "train", 1, 128),
    "distilgpt2_generate": Case(GPT2, "generate", 1, 8),
}


def load(case: Case) -> torch.nn.Module:
    """Dropout stays off, as Inductor draws other numbers than eager."""
    kind = transformers.AutoModelForCausalLM if case.model == GPT2 else transformers.AutoModel
    return kind.from_pretrained(case.model).eval()


def prepare(case: Case, model: torch.nn.Module, contestant: str) -> Call:
    """The contestants share the weights, so that none finds its own further from the cache."""
    model = copy.copy(model)
    if contestant == "fuselift" and contestant not in torch.compiler.list_backends():
        from fuselift.torch import backend

        torch._dynamo.register_backend(backend, name="fuselift")
    if contestant != "eager":
        model.forward = torch.compile(model.forward, backend=contestant)

    generator = torch.Generator().manual_seed(0)
    tokens = torch.randint(1000, 20000, (case.batch, case.length), generator=generator)
    mask = torch.ones_like(tokens)
    mask[1::2, case.length * 3 // 4 :] = 0

    @torch.no_grad()
    def infer() -> list[torch.Tensor]:
        return [model(input_ids=tokens, attention_mask=mask)[0]]

    zero = torch.zeros(())

    def train() -> list[torch.Tensor]:
        model.zero_grad()
        if case.model == GPT2:
            loss = model(input_ids=tokens, attention_mask=mask, labels=tokens).loss
        else:
            loss = model(input_ids=tokens, attention_mask=mask)[0].mean(1).square().sum()
        loss.backward()
        # A weight that the loss does not use gets no gradient from eager, and zeros from any compiled backward.
        return [loss.detach(), *(zero.expand_as(w) if w.grad is None else w.grad for w in model.parameters())]

    def generate() -> list[torch.Tensor]:
        lengths = {"min_new_tokens": NEW_TOKENS, "max_new_tokens": NEW_TOKENS}
        return [model.generate(tokens, attention_mask=mask, do_sample=False, pad_token_id=0, **lengths)]

    return {"infer": infer, "train": train, "generate": generate}[case.task]


def check(actual: list[torch.Tensor], expected: list[torch.Tensor]) -> None:
    floor = 1e-3 * max(float(tensor.abs().max()) for tensor in expected)
    for ours, eagers in zip(actual, expected, strict=True):
        allowed = TOLERANCE * max(float(eagers.abs().max()), floor) if eagers.is_floating_point() else 0
        torch.testing.assert_close(ours, eagers, rtol=0, atol=allowed)


def seconds(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def time_first_call(name: str, contestant: str) -> None:
    model, results = load(CASES[name]), []
    print(seconds(lambda: results.extend(prepare(CASES[name], model, contestant)())))
    check(results, prepare(CASES[name], model, "eager")())


def first(name: str) -> None:
    times = {}
    for contestant in COMPILERS:
        with tempfile.TemporaryDirectory() as empty:
            # Inductor keeps its precompiled headers under TMPDIR, wherever its cache is.
            environment = os.environ | {"TORCHINDUCTOR_CACHE_DIR": empty, "TMPDIR": empty}
            environment |= {"PATH": empty} if contestant == "fuselift" else {}
            command = [sys.executable, __file__, "first", "--cases", name, "--child", contestant]
            child = subprocess.run(command, env=environment, check=True, stdout=subprocess.PIPE, text=True)
        times[contestant] = float(child.stdout.split()[-1])
    inductor, fuselift = times["inductor"], times["fuselift"]
    print(f"{name:24} inductor {inductor:6.1f} s   fuselift {fuselift:5.1f} s   {inductor / fuselift:.1f}x", flush=True)


def later(name: str, contestants: list[str], thread_counts: list[int], duration: float) -> None:
    model = load(CASES[name])
    for threads in thread_counts:
        torch.set_num_threads(threads)
        torch.compiler.reset()
        calls = {contestant: prepare(CASES[name], model, contestant) for contestant in contestants}
        expected = prepare(CASES[name], model, "eager")()
        for call in calls.values():
            check(call(), expected)
            call()
        del expected
        times: dict[str, list[float]] = {contestant: [] for contestant in contestants}
        order, end = list(contestants), time.perf_counter() + duration
        while time.perf_counter() < end or len(times[order[0]]) < 5:
            order.append(order.pop(0))
            for contestant in order:
                times[contestant].append(seconds(calls[contestant]))
        medians = {contestant: statistics.median(samples) for contestant, samples in times.items()}
        columns = [
            f"{who} {median * 1e3:8.2f} ms ({median / medians['fuselift']:.2f}x)" for who, median in medians.items()
        ]
        print(f"{name:24} {threads} threads   " + "   ".join(columns), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("calls", choices=["first", "later"])
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--peers", nargs="*", choices=["eager", "inductor"], default=["eager", "inductor"])
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2], help="for later calls")
    parser.add_argument("--seconds", type=float, default=8, help="of later calls, for each case and thread count")
    parser.add_argument("--child", choices=COMPILERS, help=argparse.SUPPRESS)
    options = parser.parse_args()
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    # All contestants' programs count against one limit, as they come from one `forward`.
    torch._dynamo.config.recompile_limit = 32
    for name in options.cases:
        if options.child:
            time_first_call(name, options.child)
        elif options.calls == "first":
            first(name)
        else:
            later(name, [*options.peers, "fuselift"], options.threads, options.seconds)


if __name__ == "__main__":
    main()

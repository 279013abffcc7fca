"""Small models of real architectures, with random weights."""

import copy

import pytest
import torch
from torch import nn

transformers = pytest.importorskip("transformers")

ATTENTION = {f"_scaled_dot_product_flash_attention_for_cpu{part}" for part in ("", "_backward")}
HEAVY = {"mm", "addmm", "bmm", "embedding_dense_backward", "convolution", "convolution_backward", *ATTENTION}
SIZES = {"vocab_size": 99, "hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4}


class First(nn.Module):
    """A model of `transformers` with tensors for arguments and result."""

    def __init__(self, model, *names):
        super().__init__()
        self.model, self.names = model, names

    def forward(self, *inputs):
        return self.model(**dict(zip(self.names, inputs)))[0]


def tokens(batch, length):
    mask = torch.ones(batch, length, dtype=torch.int64)
    mask[0, -2:] = 0
    return [torch.randint(99, (batch, length)), mask]


def test_bert_at_any_size(check, programs):
    model = transformers.BertModel(transformers.BertConfig(**SIZES, intermediate_size=48)).eval()
    with torch.no_grad():
        first = First(model, "input_ids", "attention_mask")
        check(first, tokens(2, 9), tokens(3, 17), in_pytorch=None, tolerance=1e-5, dynamic=True)
    assert programs.in_pytorch <= HEAVY and len(programs.texts) == 1


@pytest.mark.parametrize(
    "config",
    [
        transformers.GPT2Config(**SIZES, bos_token_id=0, eos_token_id=0, attn_implementation="eager"),
        transformers.LlamaConfig(**SIZES, intermediate_size=48, num_key_value_heads=2),
    ],
    ids=lambda config: config.model_type,
)
def test_training_a_decoder(check, programs, config):
    model = First(transformers.AutoModelForCausalLM.from_config(config).train(), "input_ids", "attention_mask")
    check(model, tokens(2, 9), in_pytorch=None, tolerance=1e-4)
    assert programs.in_pytorch <= HEAVY | {"bernoulli.p"}


def test_generate_gives_eagers_tokens(compiled, programs):
    config = transformers.GPT2Config(**SIZES | {"num_hidden_layers": 1}, initializer_range=0.5, eos_token_id=None)
    model, prompt = transformers.GPT2LMHeadModel(config).eval(), torch.randint(99, (1, 5))
    expected = model.generate(prompt, max_new_tokens=12, do_sample=False)
    model.forward = compiled(model.forward, fullgraph=False)
    assert torch.equal(model.generate(prompt, max_new_tokens=12, do_sample=False), expected)
    assert expected[0, 5:].unique().numel() > 3 and programs.kernels and programs.in_pytorch <= HEAVY


def test_training_a_convolutional_network(compiled, programs):
    layers = [nn.Conv2d(3, 8, 3, padding=1), nn.BatchNorm2d(8), nn.ReLU(inplace=True), nn.Conv2d(8, 8, 3, groups=8)]
    layers += [nn.GroupNorm(2, 8), nn.Hardswish(), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(8, 4)]
    eager = nn.Sequential(*layers).double().to(memory_format=torch.channels_last)
    ours = copy.deepcopy(eager)
    images = torch.randn(4, 3, 9, 9).double().to(memory_format=torch.channels_last)
    for model, prepare in [(eager, lambda function, **_: function), (ours, compiled)]:
        forward, optimizer = prepare(model), torch.optim.Adam(model.parameters(), lr=0.01, eps=1e-4)
        step = prepare(optimizer.step, fullgraph=False)
        for _ in range(3):
            optimizer.zero_grad()
            nn.functional.cross_entropy(forward(images), torch.arange(4)).backward()
            step()
    torch.testing.assert_close(ours.state_dict(), eager.state_dict(), rtol=1e-5, atol=1e-6)
    assert not any("norm" in op or op.startswith(("add.", "sqrt", "lerp")) for op in programs.in_pytorch)

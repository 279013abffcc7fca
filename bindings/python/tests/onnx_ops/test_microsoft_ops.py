"""The ops of `com.microsoft`, beside ONNX Runtime."""

import functools
import itertools

import numpy as np
import pytest
import single_op
from single_op import MICROSOFT, Stored, floats, integers, normal

check = functools.partial(single_op.check, domain=MICROSOFT)
ml_dtypes = pytest.importorskip("ml_dtypes")

X = normal(2, 5, 16)
LENGTHS = np.array([5, 3], "int32")
FLAGS = (np.arange(5) < LENGTHS[:, None]).astype("int32")


def codes(*shape, seed=0):
    """A tensor of u8, its scale and its zero point."""
    return [
        integers(0, 256, *shape, dtype="uint8", seed=seed),
        floats(0.02 + 0.01 * seed),
        Stored(np.uint8(120 + seed)),
    ]


def weights(*shape):
    """As `codes`, for i8 with a scale for each column."""
    scales = floats(0.01 + np.abs(normal(shape[-1])) / 100)
    return [Stored(integers(-60, 60, *shape, dtype="int8")), scales, Stored(np.zeros(shape[-1], "int8"))]


def test_activations():
    check("Gelu", [X])
    check("BiasGelu", [X, normal(16)])
    check("FastGelu", [X])
    check("FastGelu", [X, normal(16)])
    check("QuickGelu", [X])


def test_normalisations():
    skip, vectors = normal(1, 5, 16), [normal(16, seed=seed) for seed in range(3)]
    check("SkipLayerNormalization", [X, skip, *vectors], outputs=["y", "", "", "sum"], epsilon=1e-3)
    check("SkipSimplifiedLayerNormalization", [X, skip, *vectors[:2]], outputs=["y", "", "", "sum"], epsilon=1e-3)
    check("SimplifiedLayerNormalization", [X, vectors[0]], domain="", axis=-1, epsilon=1e-3)
    check("LayerNormalization", [X, *vectors[:2]], domain="", opset=11)


@pytest.mark.parametrize("positions", [None, integers(0, 8, 1, 5, dtype="int32")])
def test_embedding(positions):
    ids, tables = integers(0, 9, 2, 5, dtype="int32"), [normal(9, 16), normal(8, 16), normal(2, 16)]
    inputs = [ids, ids % 2, *tables, normal(16), normal(16, seed=1), FLAGS, positions]
    check("EmbedLayerNormalization", inputs, outputs=3, epsilon=1e-5)


def test_fused_products():
    check("FusedMatMul", [normal(2, 4, 3), normal(2, 5, 4)], transA=1, transB=1, alpha=0.5)
    check("FusedMatMul", [normal(3, 2, 4), normal(4, 2, 5)], transBatchA=1, transBatchB=1)
    check("FusedGemm", [normal(3, 4), normal(4, 5), normal(5)], activation="LeakyRelu", activation_alpha=0.2)
    inputs = [normal(1, 2, 5, 5), normal(3, 2, 3, 3), normal(3), normal(1, 3, 3, 3)]
    check("FusedConv", inputs, activation="Clip", activation_params=[-1.0, 2.0])


@pytest.mark.parametrize("mask", [None, LENGTHS, np.array([5, 4, 1, 2], "int32"), FLAGS, np.stack([FLAGS] * 5, 1)])
def test_attention_masks(mask):
    inputs = [X, normal(16, 40) / 4, normal(40), mask, None, normal(1, 4, 5, 5)]
    check("Attention", inputs, num_heads=4, qkv_hidden_sizes=[16, 16, 8])


def test_attention_with_a_past():
    inputs = [X, normal(16, 48) / 4, normal(48), np.ones((2, 8), "int32"), normal(2, 2, 4, 3, 4)]
    check("Attention", inputs, num_heads=4, unidirectional=1, outputs=2)


def test_multi_head_attention():
    key, value, past = normal(2, 5, 16, seed=1), normal(2, 5, 16, seed=2), normal(2, 4, 3, 4)
    check("MultiHeadAttention", [X, key, value, normal(48), FLAGS, normal(2, 1, 5, 5)], num_heads=4, scale=0.3)
    check("MultiHeadAttention", [X, past, -past], num_heads=4)
    check(
        "MultiHeadAttention", [X, key, value, None, None, None, past, -past], num_heads=4, unidirectional=1, outputs=3
    )


@pytest.mark.parametrize(("tokens", "pasts"), [(4, [0, 0]), (1, [6, 3]), (3, [6])])
@pytest.mark.parametrize(
    "attributes",
    [
        {},
        {"do_rotary": 1},
        {"do_rotary": 1, "rotary_interleaved": 1},
        {"local_window_size": 2, "softcap": 2.0},
        {"smooth_softmax": 1},
    ],
)
def test_group_query_attention(tokens, pasts, attributes):
    batch, past = len(pasts), normal(len(pasts), 2, max(pasts), 16)
    parts = [normal(batch, tokens, width, seed=seed) for seed, width in enumerate([64, 32, 32])]
    tables = [normal(12, 8), normal(12, 8, seed=1)] if "do_rotary" in attributes else []
    rest = [past, -past, np.array(pasts, "int32") + (tokens - 1), np.int32(max(pasts) + tokens), *tables]
    for front in (parts, [np.concatenate(parts, 2), None, None]):
        check("GroupQueryAttention", front + rest, num_heads=4, kv_num_heads=2, outputs=3, **attributes)


def test_rotary_embedding():
    tables = [normal(9, 2), normal(9, 2, seed=1)]
    check("RotaryEmbedding", [X, np.array([3]), *tables], interleaved=1)
    check("RotaryEmbedding", [X, integers(0, 9, 2, 5), *tables], num_heads=2, rotary_embedding_dim=4)
    check("RotaryEmbedding", [normal(2, 3, 5, 4), integers(0, 9, 2, 5), *tables])


@pytest.mark.parametrize(
    ("bits", "depth", "has_zero_points"), list(itertools.product([2, 4, 8], [64, 40], [False, True]))
)
def test_products_with_few_bits(bits, depth, has_zero_points):
    blocks = -(-depth // 16)
    packed = Stored(integers(0, 256, 6, blocks, 2 * bits, dtype="uint8"))
    zero_points = Stored(integers(0, 256, 6, -(-blocks * bits // 8), dtype="uint8")) if has_zero_points else None
    inputs = [normal(2, 3, depth), packed, floats(normal(6, blocks)), zero_points, None, normal(6)]
    check("MatMulNBits", inputs, K=depth, N=6, bits=bits, block_size=16)


@pytest.mark.parametrize("has_zero_points", [False, True])
@pytest.mark.parametrize(
    ("dtype", "bounds", "widths"), [(ml_dtypes.int4, (-8, 8), (48, 3)), ("uint8", (0, 256), (24, 2))]
)
def test_gathering_with_few_bits(has_zero_points, dtype, bounds, widths):
    data, zero_points = (Stored(integers(*bounds, 7, width, dtype=dtype)) for width in widths)
    inputs = [data, integers(-7, 7, 2, 3), floats(normal(7, 3)), zero_points if has_zero_points else None]
    check("GatherBlockQuantized", inputs, block_size=16)


@pytest.mark.parametrize("quant_type", [0, 1])
def test_products_with_levels(quant_type):
    inputs = [normal(2, 3, 25), Stored(integers(0, 256, 63, dtype="uint8")), floats(normal(8))]
    check("MatMulBnb4", inputs, K=25, N=5, block_size=16, quant_type=quant_type)


@pytest.mark.parametrize("shape", [(2,), (2, 12)])
def test_quantised_lstm(shape):
    matrices = [Stored(integers(-60, 60, 2, rows, 12, dtype="int8")) for rows in (16, 3)]
    parameters = [floats(0.002 + np.abs(normal(*shape)) / 500), Stored(np.zeros(shape, "int8"))] * 2
    inputs = [X, *matrices, normal(2, 24), None, None, None, None, *parameters]
    # ONNX Runtime's result has the error of its activations' bytes.
    check("DynamicQuantizeLSTM", inputs, hidden_size=3, direction="bidirectional", outputs=3, tolerance=0.02)


def test_integer_products():
    (a, a_scale, a_zero), (b, b_scale, b_zero) = codes(2, 5, 16), weights(16, 48)
    check("DynamicQuantizeMatMul", [X, b, b_scale, b_zero, normal(48)])
    check("MatMulIntegerToFloat", [a, b, a_scale, b_scale, a_zero, b_zero, normal(48)])
    check("QAttention", [a, b, normal(48), a_scale, b_scale, LENGTHS, a_zero, b_zero], num_heads=4, tolerance=1e-4)
    inputs = [*codes(5, 16), b, b_scale, b_zero, integers(-999, 999, 48, dtype="int32")]
    check("QGemm", inputs, alpha=0.5)
    check("QGemm", [*inputs, floats(0.1), Stored(np.uint8(128))], steps=1)


@pytest.mark.parametrize(
    ("op", "operands", "attributes"),
    [
        ("QLinearAdd", 2, {}),
        ("QLinearMul", 2, {}),
        ("QLinearSigmoid", 1, {}),
        ("QLinearLeakyRelu", 1, {"alpha": 0.3}),
        ("QLinearAveragePool", 1, {"kernel_shape": [2, 2], "pads": [1, 0, 0, 1]}),
        ("QLinearGlobalAveragePool", 1, {"channels_last": 1}),
    ],
)
def test_ops_on_codes(op, operands, attributes):
    inputs = [part for seed in range(operands) for part in codes(2, 3, 4, 5, seed=seed)]
    check(op, [*inputs, floats(0.03), Stored(np.uint8(100))], steps=1, **attributes)


def test_joining_codes():
    output, parts = [floats(0.03), Stored(np.uint8(100))], [*codes(3, 4), *codes(3, 4, seed=1)]
    check("QLinearConcat", [*output, *parts], axis=1, steps=1)
    check("QLinearWhere", [normal(3, 4) > 0, *parts, *output], steps=1)

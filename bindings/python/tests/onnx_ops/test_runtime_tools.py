"""What ONNX Runtime's optimiser and quantisers really write, for small models with random weights."""

import numpy as np
import pytest
from single_op import assert_agree, integers, normal, onnx, run, run_onnxruntime

quantization = pytest.importorskip("onnxruntime.quantization")

NETWORK = """
<ir_version: 10, opset_import: ["" : 21]>
network (float[n, 3, 8, 8] image) => (float[n, 10] y) {
    a = Conv <pads = [1, 1, 1, 1]> (image, stem, bias)
    b = Relu(a)
    c = Conv <pads = [1, 1, 1, 1], group = 32> (b, depthwise)
    gate = Sigmoid(c)
    d = Mul(c, gate)
    e = Add(b, d)
    f = LeakyRelu(e)
    g = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (f)
    h = AveragePool <kernel_shape = [2, 2], strides = [2, 2]> (f)
    i = Concat <axis = 1> (g, h)
    j = GlobalAveragePool(i)
    k = Flatten(j)
    l = MatMul(k, dense)
    m = Gemm <transB = 1> (l, head, offsets)
    y = Softmax(m)
}
"""
SHAPES = {
    "stem": (32, 3, 3, 3),
    "bias": (32,),
    "depthwise": (32, 1, 3, 3),
    "dense": (64, 32),
    "head": (10, 32),
    "offsets": (10,),
}


def network():
    model = onnx.parser.parse_model(NETWORK)
    model.graph.initializer.extend(onnx.numpy_helper.from_array(normal(*s) / 5, name) for name, s in SHAPES.items())
    return model


def ops_of(model):
    return {node.op_type for node in model.graph.node}


def assert_same_results(model, feeds, tolerance):
    assert_agree(run(model, feeds), run_onnxruntime(model, feeds), tolerance)


class Images(quantization.CalibrationDataReader):
    def __init__(self):
        self.images = iter(normal(4, 2, 3, 8, 8))

    def get_next(self):
        return next(({"image": image} for image in self.images), None)


@pytest.mark.parametrize(
    ("form", "weight_type", "per_channel", "expected"),
    [
        ("QDQ", "QInt8", True, {"QuantizeLinear", "DequantizeLinear"}),
        ("QDQ", "QInt4", False, {"QuantizeLinear", "DequantizeLinear"}),
        ("QOperator", "QInt8", True, {"QLinearConv", "QLinearAdd", "QLinearMatMul", "QGemm", "QLinearSoftmax"}),
        ("QOperator", "QUInt8", False, {"QLinearMul", "QLinearSigmoid", "QLinearConcat", "QLinearAveragePool"}),
    ],
)
def test_static_quantisation(tmp_path, form, weight_type, per_channel, expected):
    options = {"quant_format": quantization.QuantFormat[form], "weight_type": quantization.QuantType[weight_type]}
    options |= {"activation_type": quantization.QuantType.QUInt8, "per_channel": per_channel}
    # With the full range, ONNX Runtime's sums of u8 times i8 saturate on processors without VNNI.
    quantization.quantize_static(network(), tmp_path / "q.onnx", Images(), reduce_range=form == "QOperator", **options)
    model = onnx.load(tmp_path / "q.onnx")
    assert expected <= ops_of(model)
    # A number halfway between two codes may go either way, and the result moves by a few of its own steps.
    assert_same_results(model, {"image": normal(3, 3, 8, 8)}, tolerance=0.03)


def test_dynamic_quantisation(tmp_path):
    quantization.quantize_dynamic(network(), tmp_path / "q.onnx", weight_type=quantization.QuantType.QUInt8)
    model = onnx.load(tmp_path / "q.onnx")
    assert {"DynamicQuantizeLinear", "ConvInteger", "MatMulInteger"} <= ops_of(model)
    assert_same_results(model, {"image": normal(3, 3, 8, 8)}, tolerance=0.01)


@pytest.mark.parametrize("is_symmetric", [False, True])
@pytest.mark.parametrize(
    ("form", "expected"), [("QOperator", {"MatMulNBits", "GatherBlockQuantized"}), ("QDQ", {"DequantizeLinear"})]
)
def test_four_bit_weights(is_symmetric, form, expected):
    nbits = pytest.importorskip("onnxruntime.quantization.matmul_nbits_quantizer")
    text = "g (int64[n] ids) => (float[n, 24] y) { rows = Gather(table, ids) y = MatMul(rows, dense) }"
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["" : 21]> {text}')
    for node, (name, shape) in zip(model.graph.node, {"table": (9, 80), "dense": (80, 24)}.items()):
        node.name = node.op_type
        model.graph.initializer.append(onnx.numpy_helper.from_array(normal(*shape), name))
    ops = ("MatMul", "Gather") if form == "QOperator" else ("MatMul",)
    options = {"block_size": 32, "is_symmetric": is_symmetric, "quant_format": quantization.QuantFormat[form]}
    quantizer = nbits.MatMulNBitsQuantizer(model, op_types_to_quantize=ops, **options)
    quantizer.process()
    assert expected <= ops_of(quantizer.model.model)
    assert_same_results(quantizer.model.model, {"ids": integers(0, 9, 5)}, tolerance=1e-5)


def encoder():
    """A layer of BERT, as PyTorch's TorchScript exporter writes it."""
    nodes, weights = [], {}

    def node(op, *inputs, **attributes):
        names = [x if isinstance(x, str) else weight(x) for x in inputs]
        nodes.append(onnx.helper.make_node(op, names, [f"t{len(nodes)}"], f"n{len(nodes)}", **attributes))
        return nodes[-1].output[0]

    def weight(value):
        weights[f"w{len(weights)}"] = np.asarray(value, "float32" if isinstance(value, float) else None)
        return f"w{len(weights) - 1}"

    def random(*shape):
        return normal(*shape, seed=len(weights)) / 3

    def dense(x, inputs, outputs):
        return node("Add", node("MatMul", x, random(inputs, outputs)), random(outputs))

    def norm(x):
        return node("LayerNormalization", x, 1 + random(32), random(32), axis=-1, epsilon=1e-5)

    def heads(x, order):
        return node("Transpose", node("Reshape", dense(x, 32, 32), [0, 0, 4, 8]), perm=order)

    words = node("Add", node("Gather", random(50, 32), "input_ids"), node("Gather", random(2, 32), "token_type_ids"))
    length = node("Unsqueeze", node("Gather", node("Shape", "input_ids"), 1), [0])
    x = norm(
        node("Add", words, node("Gather", random(16, 32), node("Slice", np.arange(16)[None], [0], length, [1], [1])))
    )
    flags = node("Cast", node("Unsqueeze", node("Unsqueeze", "attention_mask", [1]), [2]), to=onnx.TensorProto.FLOAT)
    scores = node("Div", node("MatMul", heads(x, [0, 2, 1, 3]), heads(x, [0, 2, 3, 1])), 8**0.5)
    chances = node("Softmax", node("Add", scores, node("Mul", node("Sub", 1.0, flags), -10000.0)), axis=3)
    mixed = node("Transpose", node("MatMul", chances, heads(x, [0, 2, 1, 3])), perm=[0, 2, 1, 3])
    x = norm(node("Add", dense(node("Reshape", mixed, [0, 0, 32]), 32, 32), x))
    h = dense(x, 32, 64)
    h = node("Mul", node("Mul", h, node("Add", node("Erf", node("Div", h, 2**0.5)), 1.0)), 0.5)
    y = norm(node("Add", dense(h, 64, 32), x))

    declare = onnx.helper.make_tensor_value_info
    inputs = [declare(name, onnx.TensorProto.INT64, ["batch", "tokens"]) for name in TOKENS]
    stored = [onnx.numpy_helper.from_array(value, name) for name, value in weights.items()]
    graph = onnx.helper.make_graph(
        nodes, "encoder", inputs, [declare(y, onnx.TensorProto.FLOAT, ["batch", "tokens", 32])], stored
    )
    return onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", 17)], ir_version=10)


TOKENS = {
    "input_ids": integers(0, 50, 2, 7),
    "attention_mask": (np.arange(7) < [[7], [4]]).astype("int64"),
    "token_type_ids": integers(0, 2, 2, 7),
}


@pytest.mark.parametrize("attention", ["Attention", "MultiHeadAttention"])
def test_transformer_optimiser(tmp_path, attention):
    optimizer = pytest.importorskip("onnxruntime.transformers.optimizer")
    options = optimizer.FusionOptions("bert")
    options.use_multi_head_attention = attention == "MultiHeadAttention"
    settings = {"num_heads": 4, "hidden_size": 32, "opt_level": 0, "optimization_options": options}
    model = optimizer.optimize_model(encoder(), "bert", **settings).model
    assert {attention, "EmbedLayerNormalization", "SkipLayerNormalization", "BiasGelu"} <= ops_of(model)
    assert_agree(run(model, TOKENS), run_onnxruntime(encoder(), TOKENS), tolerance=1e-5)

    model.opset_import.append(onnx.helper.make_opsetid("com.microsoft", 1))
    types = {"DefaultTensorType": onnx.TensorProto.FLOAT}
    quantization.quantize_dynamic(
        model, tmp_path / "q.onnx", weight_type=quantization.QuantType.QUInt8, extra_options=types
    )
    assert_same_results(onnx.load(tmp_path / "q.onnx"), TOKENS, tolerance=0.01)

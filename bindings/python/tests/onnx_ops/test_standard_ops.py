"""What the standard's cases leave out: older opsets, symbolic sizes, and further attributes."""

import itertools

import numpy as np
import pytest
from single_op import Stored, assert_agree, build, check, floats, integers, longs, normal, onnx, run, run_reference

IMAGE = normal(2, 4, 7, 9)
ml_dtypes = pytest.importorskip("ml_dtypes")


@pytest.mark.parametrize(
    "attributes",
    [
        {"strides": [2, 3], "auto_pad": "SAME_UPPER"},
        {"strides": [2, 1], "auto_pad": "SAME_LOWER"},
        {"dilations": [2, 3], "pads": [0, 1, 2, 3]},
        {"auto_pad": "VALID", "kernel_shape": [3, 2]},
    ],
)
def test_grouped_convolution(attributes):
    check("Conv", [IMAGE, normal(6, 2, 3, 2), normal(6)], opset=7, group=2, **attributes)


@pytest.mark.parametrize(
    "attributes",
    [
        {"pads": [1, 0, 0, 1], "output_padding": [1, 0], "dilations": [1, 2]},
        {"auto_pad": "SAME_UPPER"},
        {"auto_pad": "SAME_LOWER"},
        {"output_shape": [14, 17]},
    ],
)
def test_transposed_convolution(attributes):
    check("ConvTranspose", [IMAGE, normal(4, 3, 3, 3), normal(6)], opset=11, group=2, strides=[2, 2], **attributes)


@pytest.mark.parametrize(("ceil_mode", "flag"), list(itertools.product([0, 1], [0, 1])))
def test_pooling(ceil_mode, flag):
    window = {"kernel_shape": [3, 2], "strides": [2, 3], "pads": [1, 1, 0, 1], "ceil_mode": ceil_mode}
    check("AveragePool", [IMAGE], opset=10, count_include_pad=flag, **window)
    check("MaxPool", [IMAGE], opset=12, outputs=2, storage_order=flag, **window)
    check("LpPool", [IMAGE], opset=18, p=2 + flag, **window)


def test_max_pool_never_points_at_the_padding():
    model, feeds = build("MaxPool", [np.zeros((1, 1, 3), "uint8")], opset=12, outputs=2, kernel_shape=[2], pads=[1, 1])
    assert run(model, feeds)[1].ravel().tolist() == [0, 0, 1, 2]


@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_resizing_before_opset_11(mode):
    check("Upsample", [IMAGE], opset=7, mode=mode, scales=[1.0, 1.0, 2.0, 1.5])
    check("Upsample", [IMAGE, floats([1, 1, 3, 2])], opset=9, mode=mode)
    check("Resize", [IMAGE, floats([1, 1, 0.6, 2.5])], opset=10, mode=mode)


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
@pytest.mark.parametrize("mapping", ["half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"])
def test_resize(mode, mapping):
    settings = {"opset": 11, "mode": mode, "coordinate_transformation_mode": mapping}
    check("Resize", [IMAGE, floats([]), floats([1, 1, 2, 0.7])], **settings)
    check("Resize", [IMAGE, floats([]), floats([]), longs([2, 4, 4, 20])], **settings)


@pytest.mark.parametrize("mode", ["linear", "cubic"])
def test_antialiasing(mode):
    inputs = [IMAGE, None, None, longs([2, 13])]
    check("Resize", inputs, opset=18, oracle=run_reference, mode=mode, antialias=1, axes=[2, 3])


@pytest.mark.parametrize("mode", ["bilinear", "nearest", "bicubic"])
@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
def test_grid_sample_far_outside(mode, padding):
    for aligned in (0, 1):
        inputs = [IMAGE, 1.5 * normal(2, 5, 6, 2)]
        check("GridSample", inputs, opset=16, mode=mode, padding_mode=padding, align_corners=aligned)


@pytest.mark.parametrize("opset", [10, 16])
@pytest.mark.parametrize("ratio", [0, 2])
def test_roi_align(opset, ratio):
    boxes = np.array([[0, 0, 16, 12], [3, 2, 4, 11], [-4, 5, 22, 20]], "float32")
    settings = {"output_height": 2, "output_width": 3, "spatial_scale": 0.5, "sampling_ratio": ratio}
    check("RoiAlign", [IMAGE, boxes, np.array([1, 0, 1])], opset=opset, **settings)


def test_max_roi_pool():
    boxes = np.array([[1, 0, 0, 16, 12], [0, 3, 2, 4, 11], [1, -4, 5, 30, 30]], "float32")
    check("MaxRoiPool", [IMAGE, boxes], pooled_shape=[2, 3], spatial_scale=0.5)


def test_deformable_convolution_in_groups():
    inputs = [IMAGE, normal(6, 2, 2, 3), normal(2, 24, 4, 5), normal(6), normal(2, 12, 4, 5)]
    settings = {"group": 2, "offset_group": 2, "strides": [2, 1], "dilations": [1, 2], "pads": [1, 0, 0, 0]}
    check("DeformConv", inputs, opset=19, oracle=run_reference, **settings)


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("bhqd,bhkd->bhqk", [(2, 3, 4, 5), (2, 3, 6, 5)]),
        ("ij,jk,kl", [(2, 3), (3, 4), (4, 5)]),
        ("...ij,...j->...i", [(2, 1, 3, 4), (5, 4)]),
        ("iji,kj->ki", [(3, 4, 3), (2, 4)]),
        ("aB,c", [(2, 3), (4,)]),
        ("ab,cd->", [(2, 3), (4, 5)]),
    ],
)
def test_einsum(equation, shapes):
    inputs = [normal(*shape) for shape in shapes]
    check("Einsum", inputs, equation=equation, oracle=lambda *_: [np.asarray(np.einsum(equation, *inputs))])


@pytest.mark.parametrize("length", [7, 400, 134, 8192])
def test_fourier_transforms_of_any_length(length):
    check("DFT", [normal(2, min(length, 300), 2), longs(length)], opset=17, inverse=1, oracle=run_reference)
    check("DFT", [normal(2, min(length, 300), 1), longs(length)], opset=20, onesided=1, oracle=run_reference)


def test_short_time_transform():
    check("STFT", [normal(2, 300, 1), longs(40), normal(100)], opset=17, tolerance=1e-4)


def test_determinant_pivots():
    singular, swapped = np.ones((4, 4)), np.eye(4)[[1, 0, 2, 3]]
    check("Det", [np.stack([singular, swapped, normal(4, 4)]).astype("float32")])


def test_products():
    check("Gemm", [normal(4, 3), normal(5, 4), normal(3, 1)], opset=7, transA=1, transB=1, alpha=0.5, beta=2.0)
    check("MatMul", [normal(2, 1, 3, 4), normal(5, 4, 6)], opset=7)
    check("LRN", [IMAGE], opset=7, size=3, alpha=0.5)
    a, b = integers(0, 256, 2, 3, 8, dtype="uint8"), integers(-60, 60, 8, 5, dtype="int8")
    check("MatMulInteger", [a, b, np.uint8(7), integers(-9, 9, 5, dtype="int8")], opset=10)


def test_gathers():
    check("GatherElements", [IMAGE, integers(-7, 7, 2, 3, 11, 5)], opset=11, axis=2)
    check("GatherND", [IMAGE, integers(-4, 4, 2, 5, 2)], opset=12, batch_dims=1)


@pytest.mark.parametrize("index", [3, -4])
def test_an_index_never_reaches_another_row(index):
    for op, indices in [("GatherElements", [[0], [index], [0]]), ("GatherND", [[1, index]])]:
        attributes = {"axis": 1} if op == "GatherElements" else {}
        with pytest.raises(Exception, match="out of range"):
            run(*build(op, [normal(3, 3), np.array(indices)], opset=13, **attributes))


@pytest.mark.parametrize("name", ["int4", "uint4", "int2", "uint2"])
def test_narrow_integers(name):
    dtype, scale = getattr(ml_dtypes, name), floats(np.abs(normal(3, 3)) + 0.1)
    bounds = (int(ml_dtypes.iinfo(dtype).min), int(ml_dtypes.iinfo(dtype).max) + 1)
    codes, zero_point = Stored(integers(*bounds, 3, 11, dtype=dtype)), Stored(integers(*bounds, 3, 3, dtype=dtype))
    check("DequantizeLinear", [codes, scale, zero_point], opset=25, oracle=run_reference, block_size=4)

    model, feeds = build("QuantizeLinear", [5 * normal(3, 11), scale, zero_point], opset=25, block_size=4)
    model.graph.node[0].output[0] = "codes"
    model.graph.node.append(onnx.helper.make_node("DequantizeLinear", ["codes", "x1", "x2"], ["y0"], block_size=4))
    assert_agree(run(model, feeds), run_reference(model, feeds))


@pytest.mark.parametrize(
    ("name", "elements", "size"),
    [
        *[("q4_0", 32, 18), ("q4_1", 32, 20), ("q5_0", 32, 22), ("q5_1", 32, 24), ("q8_0", 32, 34), ("q8_1", 32, 36)],
        *[("q2_k", 256, 84), ("q3_k", 256, 110), ("q4_k", 256, 144), ("q5_k", 256, 176), ("q6_k", 256, 210)],
        *[("iq4_nl", 32, 18), ("iq4_xs", 256, 136), ("tq2_0", 256, 66), ("q2_0", 64, 18), ("q1_0", 128, 18)],
        ("mxfp4", 32, 17),
    ],
)
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_gguf_blocks(name, elements, size):
    payload = integers(0, 256, 6 * size, dtype="uint8")
    model, feeds = build("DequantizePacked", [payload], opset=29, format=f"gguf:{name}", shape=[3, 2 * elements])
    np.testing.assert_array_equal(run(model, feeds)[0], run_reference(model, feeds)[0])


def test_attention_with_symbolic_sizes():
    inputs = [
        normal(2, 3, 32),
        normal(2, 3, 16),
        normal(2, 3, 12),
        normal(3, 8) > -1,
        normal(2, 2, 5, 8),
        normal(2, 2, 5, 6),
    ]
    settings = {"q_num_heads": 4, "kv_num_heads": 2, "is_causal": 1, "outputs": 3, "oracle": run_reference}
    check("Attention", inputs, opset=23, **settings)
    check(
        "RotaryEmbedding",
        [normal(2, 3, 32), normal(9, 4), normal(9, 4, seed=1), integers(0, 9, 2, 3)],
        opset=23,
        num_heads=4,
    )


def test_linear_attention_with_symbolic_sizes():
    inputs = [normal(2, 5, 16), normal(2, 5, 8), normal(2, 5, 6), None, -np.abs(normal(2, 5, 2)), normal(2, 5, 1)]
    check("LinearAttention", inputs, opset=29, oracle=run_reference, q_num_heads=4, kv_num_heads=2, outputs=3)

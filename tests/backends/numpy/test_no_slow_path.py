"""No node of a real model runs its portable body. Small stand-ins have those models' rarer ops."""

import numpy as np
import pytest

import anyop
from anyop.cli.random_inputs import fill_inputs
from tests.backends.samples import assert_agree, load, unet

I64, F32 = np.int64, np.float32
rng = np.random.default_rng(0)


def real(*shape):
    return rng.standard_normal(shape, F32)


def tagger():
    graph = load(
        """g (int64[T, 1] ids) => (y) {
            words = Gather (table, ids)
            both = LSTM <hidden_size = 8, direction = "bidirectional"> (words, w, r, b)
            side_by_side = Transpose <perm = [0, 2, 1, 3]> (both)
            joined = Reshape (side_by_side, shape)
            states = GRU <hidden_size = 8, linear_before_reset = 1> (joined, u, v)
            logits = MatMul (states, out)
            y = LogSoftmax (logits)
        }""",
        table=real(50, 6),
        w=real(2, 32, 6),
        r=real(2, 32, 8),
        b=real(2, 64),
        shape=I64([0, 0, 16]),
        u=real(1, 24, 16),
        v=real(1, 24, 8),
        out=real(8, 5),
    )
    return graph, [rng.integers(0, 50, (9, 1))]


def voice():
    """Masked updates, some of nothing, then noise, and durations that add up."""
    graph = load(
        """g (float[1, T] x, float threshold, float loudness) => (y) {
            inside = Less (x, threshold)   none = Less (x, lowest)
            found = NonZero (inside)   places = Transpose (found)
            nothing = NonZero (none)   nowhere = Transpose (nothing)
            picked = GatherND (x, places)   bent = Softplus (picked)
            unpicked = GatherND (x, nowhere)
            once = ScatterND (x, places, bent)   twice = ScatterND (once, nowhere, unpicked)
            noise = RandomNormalLike (twice)   quiet = Mul (noise, loudness)
            noisy = Add (twice, quiet)   phase = CumSum (noisy, one)
            turns = Mod <fmod = 1> (phase, threshold)   wave = Sin (turns)
            size = Abs (wave)   y = Pow (size, exponent)
        }""",
        lowest=F32(-99),
        one=I64(1),
        exponent=F32(1.5),
    )
    return graph, [real(1, 12), np.array(F32(0.7)), np.array(F32(0))]


def detector():
    graph = load(
        """g (float[1, 4, H, W] x, float[N, 4] anchors, float[N] scores) => (y) {
            best, order = TopK (scores, k)   boxes = Gather (anchors, order)
            listed = Unsqueeze (boxes, first)   ranked = Unsqueeze (best, firsts)
            kept = NonMaxSuppression (listed, ranked, k, overlap)
            items = Gather <axis = 1> (kept, zero)   which = Gather <axis = 1> (kept, two)
            regions = Gather (boxes, which)
            bins = RoiAlign <output_height = 3, output_width = 3> (x, regions, items)
            masks = Einsum <equation = "qc,rchw->rqhw"> (queries, bins)
            labels = ArgMax <axis = 1> (masks)   largest = ReduceMax (masks, second)
            y = ScatterElements <axis = 1, reduction = "add"> (masks, labels, largest)
        }""",
        k=I64([6]),
        first=I64([0]),
        second=I64([1]),
        firsts=I64([0, 1]),
        overlap=F32([0.3]),
        zero=I64(0),
        two=I64(2),
        queries=real(5, 4),
    )
    corners = np.sort(rng.uniform(0, 9, (20, 2, 2)), axis=1).reshape(20, 4)
    return graph, [real(1, 4, 10, 11), F32(corners), real(20)]


def spectrogram():
    graph = load(
        """g (float[1, T, 1] x) => (y) {
            spectra = STFT (x, hop, window)   power = ReduceSumSquare <keepdims = 0> (spectra, last)
            y = InstanceNormalization (power, gamma, beta)
        }""",
        hop=I64(16),
        window=F32(np.hanning(40)),
        last=I64([-1]),
        gamma=real(5),
        beta=real(5),
    )
    return graph, [real(1, 104, 1)]


def flow():
    graph = load(
        """g (float[1, 8, H, W] x) => (y) {
            field = Conv <pads = [1, 1, 1, 1]> (x, w)   bounded = Tanh (field)
            grid = Transpose <perm = [0, 2, 3, 1]> (bounded)   warped = GridSample (x, grid)
            y = GroupNormalization <num_groups = 2> (warped, gamma, beta)
        }""",
        w=real(2, 8, 3, 3) / 9,
        gamma=real(8),
        beta=real(8),
    )
    return graph, [real(1, 8, 9, 7)]


def dynamically_quantized():
    graph = load(
        """g (float[1, T, 16] x) => (y) {
            codes, scale, zp = DynamicQuantizeLinear (x)
            sums = MatMulInteger (codes, w, zp)   wide = Cast <to = 1> (sums)
            y = Mul (wide, scale)
        }""",
        w=rng.integers(-99, 99, (16, 8), np.int8),
    )
    return graph, [real(1, 5, 16)]


def segmenter():
    return unet(), [real(1, 3, 16, 16)]


def without_kernels(model, feeds):
    reports = model.reports(feeds)
    return [(each.node.label, each.reason) for each in reports if each.kernel == "portable"]


@pytest.mark.parametrize(
    "make", [tagger, voice, detector, spectrogram, flow, dynamically_quantized, segmenter]
)
def test_a_stand_in_has_a_kernel_for_every_node(make):
    graph, inputs = make()
    model = anyop.compile(graph, "numpy")
    names = [value.name for value in graph.inputs]
    assert without_kernels(model, dict(zip(names, inputs, strict=True))) == []
    want = anyop.compile(graph, "portable")(*inputs)
    for name, y in model(*inputs).items():
        assert_agree(y, want[name])


@pytest.mark.parametrize(
    "name",
    [
        "files/trained_lstm",
        "files/trained_lstm_int8",
        "tflite/ad01_int8",
        "tflite/deeplabv3_mnv2_dm05_pascal_quant",
        "tflite/kws_ref_model",
    ],
)
def test_a_real_model_has_a_kernel_for_every_node(corpus, name):
    graph = anyop.load(corpus / f"{name}.tflite")
    assert without_kernels(anyop.compile(graph, "numpy"), fill_inputs(graph, {}, None)) == []

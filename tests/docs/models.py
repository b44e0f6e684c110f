"""Small models and pictures, to stand in for those that a reader of the manual has."""

import numpy as np
import onnx

OPSETS = '<ir_version: 10, opset_import: ["" : 21, "com.microsoft" : 1, "com.example" : 1]>'


def normal(*shape):
    return np.random.default_rng(0).standard_normal(shape, np.float32)


def parsed(text, **weights):
    model = onnx.parser.parse_model(f"{OPSETS} {text}")
    model.graph.initializer.extend(onnx.numpy_helper.from_array(v, k) for k, v in weights.items())
    del model.opset_import[1 + ("com." in text) * 2 :]
    return model.SerializeToString()


def classifier(size="224, 224"):
    return parsed(
        f"""classifier (float[N, 3, {size}] image) => (float[N, 10] logits) {{
            [stem] filtered = Conv <strides = [2, 2]> (image, kernel)
            [act] active = Relu (filtered)
            [pool] pooled = GlobalAveragePool (active)
            [flat] features = Flatten (pooled)
            [head] logits = MatMul (features, dense)
        }}""",
        kernel=normal(8, 3, 3, 3),
        dense=normal(8, 10),
    )


def decoder():
    return parsed("""g (float[N, 1, 8] token, float[N, P, 8] past) => (float[N, T, 8] present) {
        present = Concat <axis = 1> (past, token)
    }""")


def grouped_decoder():
    return parsed("""g (int64[1, S] input_ids, int64[1, T] attention_mask,
            float[1, 2, P, 8] past_key, float[1, 2, P, 8] past_value) => (float[1, S, 16] logits,
            float[1, 2, T, 8] present_key, float[1, 2, T, 8] present_value)
            <int64[1] axes = {1}, int32 one = {1}, int64 words = {48}, float[2] values = {0, 1}> {
        x = OneHot (input_ids, words, values)
        ones = ReduceSum <keepdims = 0> (attention_mask, axes)
        count = Cast <to = 6> (ones)  last = Sub (count, one)
        width = Shape <start = 1> (attention_mask)  total = Cast <to = 6> (width)
        logits, present_key, present_value = com.microsoft.GroupQueryAttention
            <num_heads = 2, kv_num_heads = 2> (x, , , past_key, past_value, last, total)
    }""")


def counter():
    return parsed("""g (double end) => (double count)
            <double zero = {0}, double one = {1}, bool yes = {1}> {
        count = Loop <body = b (int64 i, bool go, double n) => (bool more, double next) {
            next = Add (n, one)  more = Less (next, end)
        }> ("", yes, zero)
    }""")


def overflowing():
    return parsed("""g (float16[1] x) => (float[1] y) {
        wide = Cast <to = 1> (x)
        [act] positive = Relu (wide)
        [double] y = Add (positive, positive)
    }""")


def with_foreign_ops():
    norms = (f"[norm_{i + 1}] x{i + 1} = com.example.FusedNorm (x{i})" for i in range(12))
    return parsed(f"""g (float[4] x0) => (float[4] y) {{
        {" ".join(norms)} [act] y = Gelu <approximate = "sigmoid"> (x12)
    }}""")


def with_custom_op():
    return parsed("g (float[2] x) => (float[2] y) { y = com.example.Snake <alpha = 2.0> (x) }")


def quantized_tflite():
    from ai_edge_litert.schema_py_generated import SignatureDefT, TensorMapT

    from tests.formats.tflite.models import Operator, Tensor, chain, fed, pack

    x = fed(np.zeros((1, 8, 8, 3)), "int8", scale=0.1)
    inner = Tensor("int8", x.shape, 0.05, fields={"name": "MobilenetV2/Conv/Relu6"})
    y = Tensor("int8", x.shape, 0.2)
    model, _ = chain(Operator("RELU6", [x], [inner]), Operator("QUANTIZE", [inner], [y]))
    ports = [TensorMapT("image", 0)], [TensorMapT("scores", 2)]
    model.signatureDefs = [SignatureDefT(*ports, "serving_default")]
    return pack(model)


def stateful_tflite():
    from tests.formats.tflite.models import pack
    from tests.formats.tflite.test_state import running_total

    return pack(running_total()[0])


def tflite_with_foreign_ops():
    from tests.formats.tflite.models import Operator, Tensor, chain, fed, pack

    x = fed([0], "int16", scale=0.1)
    boxes, gate = (Tensor("int16", (1,), 0.1, fields={"name": name}) for name in ("boxes", "gate"))
    ops = Operator("FlexCropAndResize", [x], [boxes]), Operator("ELU", [x], [gate])
    return pack(chain(*ops)[0])


def onednn_dump():
    from tests.formats.onednn.graphs import case

    return case("MatMul", normal(2, 3), normal(3, 4)).text.encode()

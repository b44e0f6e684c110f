"""The ONNX op types that `allow` may name, and the name of the op that each is read as."""

_SAME = """
    Abs Add Ceil Clip Col2Im Concat Conv ConvTranspose DeformConv Einsum Elu Equal Erf Exp Expand
    Flatten Floor Gather GatherElements GatherND Gelu GridSample HardSigmoid HardSwish Identity Less
    Log LogSoftmax LpPool MatMul MaxPool Pad Pow PRelu ReduceMax ReduceMean ReduceMin ReduceProd
    ReduceSum Relu Reshape RoiAlign Round ScatterElements ScatterND Sigmoid Sign Slice Softmax Split
    Sqrt Squeeze Tanh Tile TopK Transpose Unsqueeze ArgMax
"""
_ELEMENTARY = "Acos Acosh Asin Asinh Atan Atanh Cos Cosh Sin Sinh Tan"

OP_TYPES = {
    **{name: name for name in _SAME.split()},
    **dict.fromkeys(_ELEMENTARY.split(), "Elementary"),
    "ArgMin": "ArgMax",
    "AveragePool": "AvgPool",
    "BatchNormalization": "BatchNorm",
    "CumSum": "Cumulative",
    "Det": "Determinant",
    "Div": "Divide",
    "Dropout": "Identity",
    "Gemm": "MatMul",
    "GlobalAveragePool": "ReduceMean",
    "GlobalMaxPool": "ReduceMax",
    "Greater": "Less",
    "GreaterOrEqual": "LessEqual",
    "GRU": "Recurrent",
    "InstanceNormalization": "LayerNorm",
    "LayerNormalization": "LayerNorm",
    "LeakyRelu": "PRelu",
    "LessOrEqual": "LessEqual",
    "LSTM": "Recurrent",
    "Max": "Maximum",
    "Min": "Minimum",
    "Mish": "SoftPlus",
    "Mod": "Remainder",
    "Mul": "Multiply",
    "Neg": "Negative",
    "Reciprocal": "Divide",
    "Resize": "Resample",
    "RNN": "Recurrent",
    "Softplus": "SoftPlus",
    "Sub": "Subtract",
    "Sum": "Add",
    "Upsample": "Resample",
    "Where": "Select",
    # ONNX Runtime's own ops, which its users' lists name.
    "BiasGelu": "Gelu",
    "FastGelu": "Gelu",
}

#: These are read as several nodes. The others of them move with the one named above.
COMPOSITES = frozenset({"Gemm", "GRU", "InstanceNormalization", "LSTM", "Mish", "RNN"})

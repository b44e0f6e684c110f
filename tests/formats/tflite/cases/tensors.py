"""Ops that move, select or make elements."""

from tests.formats.tflite.cases.draw import ALL, FLOAT, NUMBERS, SIGNED, case, like
from tests.formats.tflite.models import Tensor, constant, fed, options


def moves(op_type, variant, shape, *operands, results=1, table=None, dtypes=ALL):
    """An op on one tensor. Its integer operands are tried as constants and, if asked, as inputs."""

    def make(draw):
        x = draw.x(*shape)
        given = (each if isinstance(each, Tensor) else constant(each) for each in operands)
        return [x, *given], [like(x) for _ in range(results)], table

    case(op_type, dtypes, **{variant: {}})(make)


def slicing(**masks):
    return options("StridedSlice", **masks)


BLOCK = (2, 4, 6, 8)
moves("RESHAPE", "operand", BLOCK, [4, -1, 3])
moves("RESHAPE", "fed", BLOCK, fed([4, -1, 3]))
moves("RESHAPE", "option", BLOCK, table=options("Reshape", newShape=[-1, 8]))
moves("SQUEEZE", "all", (1, 3, 1), table=options("Squeeze"))
moves("SQUEEZE", "last", (1, 3, 1), table=options("Squeeze", squeezeDims=[-1]))
moves("EXPAND_DIMS", "last", BLOCK, -1)
moves("TRANSPOSE", "plain", BLOCK, [0, 3, 1, 2])
moves("TILE", "plain", (2, 3), [3, 2])
moves("BROADCAST_TO", "plain", (3, 1), [2, 3, 4])
moves("ZEROS_LIKE", "plain", BLOCK, dtypes=NUMBERS)
moves("DEPTH_TO_SPACE", "plain", BLOCK, table=options("DepthToSpace", blockSize=2))
moves("SPACE_TO_DEPTH", "plain", BLOCK, table=options("SpaceToDepth", blockSize=2))
moves("SPACE_TO_BATCH_ND", "image", BLOCK, [2, 3], [[1, 1], [2, 1]])
moves("SPACE_TO_BATCH_ND", "signal", (2, 5, 3), [4], [[1, 2]])
moves("BATCH_TO_SPACE_ND", "image", (12, 3, 2, 2), [2, 3], [[1, 0], [2, 1]])
moves("BATCH_TO_SPACE_ND", "signal", (8, 2, 3), [4], [[1, 2]])
moves("UNPACK", "plain", BLOCK, results=6, table=options("Unpack", num=6, axis=-2))
moves("SPLIT_V", "plain", BLOCK, [1, -1, 2], 2, results=3, table=options("SplitV", numSplits=3))
moves("PAD", "plain", BLOCK, [[0, 0], [1, 2], [3, 0], [0, 1]])
moves("PAD", "fed", (2, 3), fed([[1, 0], [2, 3]]))
moves("MIRROR_PAD", "reflect", (3, 4), [[1, 2], [3, 0]], table=options("MirrorPad", mode=0))
moves("MIRROR_PAD", "symmetric", (3, 4), [[1, 3], [4, 0]], table=options("MirrorPad", mode=1))
moves("SLICE", "plain", BLOCK, [0, 1, 2, 3], [-1, 2, -1, 1])
moves("SLICE", "fed", (4, 5), fed([1, 2], "int64"), fed([2, -1], "int64"))
moves("REVERSE_V2", "plain", BLOCK, [-2])
moves("GATHER", "plain", BLOCK, [[5, 0], [1, 1]], table=options("Gather", axis=-2))
moves("GATHER", "batched", BLOCK, fed([[3], [1]]), table=options("Gather", axis=1, batchDims=1))
moves("GATHER_ND", "plain", BLOCK, fed([[1, 3], [0, 2], [1, 0]]))
for variant, (starts, ends, steps, masks) in {
    "plain": ([0, 1, -4, 0], [2, 9, -1, 8], [1, 2, 1, 3], {}),
    "masked": ([1, 1, 1, 1], [2, 2, 2, 2], [1, 1, 1, 1], {"beginMask": 5, "endMask": 12}),
    "backward": ([0, -1, 4], [0, 0, -9], [-1, -2, -1], {"beginMask": 1, "endMask": 1}),
    "indexed": ([1, 0, -1], [2, 0, 0], [1, 1, 1], {"shrinkAxisMask": 5, "endMask": 2}),
    "ellipsis": ([1, 0, 0, 2], [2, 0, 0, 5], [1] * 4, {"ellipsisMask": 2, "newAxisMask": 4}),
    "new_axis": ([0, 1, 0], [0, 2, 0], [1] * 3, {"newAxisMask": 5, "shrinkAxisMask": 2}),
    "offset": ([0, 1, 2, 3], [1, 2, 3, 4], [1] * 4, {"offset": True}),
    "from_before_backward": ([0, -9], [2, -20], [1, -1], {}),
    "index_before": ([-7, 1], [0, 3], [1, 1], {"shrinkAxisMask": 1}),
    "offset_from_behind": ([-1, -3, -9, 3], [1, 3, 2, -2], [1, 1, 1, -1], {"offset": True}),
    "fed_backward": (fed([-2, 9]), fed([-9, -3]), [-1, -1], {}),
    "fed": (fed([1, 2]), fed([2, 4]), [1, 1], {"shrinkAxisMask": 1}),
}.items():
    moves("STRIDED_SLICE", variant, BLOCK, starts, ends, steps, table=slicing(**masks))


@case("PADV2")
def pad_with(draw):
    x = draw.x(2, 3)
    return [x, constant([[1, 0], [2, 3]]), draw.x(1, like=x, is_fed=False)], like(x)


@case("SPLIT")
def split(draw):
    x = draw.x(*BLOCK)
    return [constant(-2), x], [like(x) for _ in range(3)], options("Split", numSplits=3)


@case("CONCATENATION")
@case("CONCATENATION", ("uint8",), rescaled={"is_alike": False})
def concatenation(draw, is_alike=True):
    a = draw.x(2, 3, 8)
    b = draw.x(2, 16, 8, like=a if is_alike else None)
    return [a, b], like(a), options("Concatenation", axis=-2)


@case("PACK")
def stack(draw):
    a = draw.x(2, 3)
    return [a, draw.x(2, 3, like=a)], like(a), options("Pack", valuesCount=2, axis=-2)


@case("EMBEDDING_LOOKUP", SIGNED)
def embedding_lookup(draw):
    table = draw.x(5, 4, is_fed=False)
    table.zp = 0
    return [fed([4, 0, 4]), table], Tensor("float32")


@case("SCATTER_ND", NUMBERS)
def scatter_nd(draw):
    return [fed([[3], [0], [3]]), draw.x(3, 2), constant([5, 2])], draw.y()


@case("WHERE", ("bool", *NUMBERS))
def where(draw):
    return [fed(draw.rng.integers(0, 2, (3, 4)), draw.dtype)], Tensor("int64")


@case("NON_MAX_SUPPRESSION_V4", FLOAT, few={"limit": 3}, all={"limit": 30})
@case("NON_MAX_SUPPRESSION_V5", FLOAT, hard={"limit": 30, "sigma": [0]})
def non_max_suppression(draw, limit, sigma=()):
    numbers = [constant(each, "float32") for each in (0.25, -1, *sigma)]
    inputs = [draw.x(20, 4), draw.x(20), constant(limit), *numbers]
    return inputs, [Tensor("int32"), *(draw.y() for _ in sigma), Tensor("int32")]


@case(
    "TFLite_Detection_PostProcess",
    ("float32", "uint8"),
    fast={},
    two_classes={"max_classes_per_detection": 2},
    regular={"use_regular_nms": True, "detections_per_class": 3},
    regular_few={"use_regular_nms": True, "max_detections": 300},
    regular_none={"use_regular_nms": True, "nms_score_threshold": 99.0},
    no_background={"num_classes": 4, "_output_quantized": True},
)
def detection(draw, **fields):
    """Where there are fewer detections than entries, only the regular kernel writes zeros."""
    offsets, scores, anchors = draw.x(1, 60, 6), draw.x(1, 60, 4), draw.x(60, 4, positive=True)
    anchors.is_fed = False
    threshold = scores.scale * 3 if draw.is_codes else scores.data[0, :, 1:].max(1).min()
    table = {"max_detections": 8, "max_classes_per_detection": 1, "num_classes": 3}
    table |= {"nms_score_threshold": float(threshold), "nms_iou_threshold": 0.3}
    table |= {"y_scale": 10.0, "x_scale": 8.0, "h_scale": 5.0, "w_scale": 4.0}
    return [offsets, scores, anchors], [Tensor("float32") for _ in range(4)], table | fields


@case("SHAPE", int32={"to": "int32"}, int64={"to": "int64"})
def shape(draw, to):
    return [draw.x(*BLOCK)], Tensor(to), options("Shape", outType={"int32": 2, "int64": 4}[to])


@case("RANK")
def rank(draw):
    return [draw.x(*BLOCK)], Tensor("int32")


@case("FILL", (*SIGNED, "int32"))
def fill(draw):
    value = draw.x()
    return [fed([2, 3]), value], like(value)


@case("RANGE", NUMBERS)
def arange(draw):
    return [constant(9, draw.dtype), fed(-2, draw.dtype), constant(-3, draw.dtype)], draw.y()


@case("ONE_HOT", NUMBERS, last={"axis": -1}, middle={"axis": 1})
def one_hot(draw, axis):
    inputs = [fed([[0, 3], [-1, 4]]), constant(4), draw.x(is_fed=False), draw.x(is_fed=False)]
    return inputs, draw.y(), options("OneHot", axis=axis)


@case("BROADCAST_ARGS", ("int32",))
def broadcast_args(draw):
    return [fed([4, 1, 3]), fed([5, 1])], draw.y()

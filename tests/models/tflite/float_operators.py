"""Models of one float operator each, with the options that change its meaning."""

from tests.models.tflite.builder import RELU, RELU6, RELU_N1_TO_1, SAME, VALID, options, window

MAP = (1, 6, 8, 4)
PADDING = [[0, 0], [1, 2], [2, 0], [0, 1]]

# Each case is an operator's name and a function that adds it to a net, reading the map `x`.
CASES = []


def case(operator, settings=None, inputs=lambda net, x: [x], kinds=("float32",)):
    def add(net, x):
        operands = inputs(net, x)
        net.add(operator, operands, [net.tensor((), kind) for kind in kinds], settings)

    CASES.append((operator, add))


def given(*constants):
    return lambda net, x: [x, *map(net.constant, constants)]


def weighted(*shapes):
    return lambda net, x: [x, *(-1 if shape is None else net.weights(*shape) for shape in shapes)]


def twice(net, x):
    return [x, net.op("SIN", [x])]


def positive(net, x):
    return [net.op("EXP", [x])]


def conditions(net, x):
    limits = net.constant(0.5, "float32"), net.op("SIN", [x])
    return [net.op("GREATER", [x, limit], kind="bool") for limit in limits]


def reshaped(net, x, *shape):
    return net.op("RESHAPE", [x, net.constant(shape)])


for name in (
    "RELU", "RELU6", "RELU_0_TO_1", "RELU_N1_TO_1", "TANH", "LOGISTIC", "ELU", "EXP", "ABS", "NEG",
    "FLOOR", "CEIL", "ROUND", "SIN", "COS", "SIGN", "SQUARE", "HARD_SWISH", "LOG_SOFTMAX",
):  # fmt: skip
    case(name)
for name in ("LOG", "SQRT", "RSQRT"):
    case(name, inputs=positive)
for name in ("ADD", "SUB", "MUL", "DIV"):
    case(name, options(name.title()), twice)
    case(name, options(name.title(), fusedActivationFunction=RELU_N1_TO_1), weighted((4,)))
    case(name, options(name.title()), lambda net, x: [net.weights(8, 1), net.op("EXP", [x])])
    case(
        name, options(name.title()), lambda net, x: [x, reshaped(net, net.op("COS", [x]), 6, 8, 4)]
    )
for name in ("MAXIMUM", "MINIMUM", "SQUARED_DIFFERENCE", "ADD_N"):
    case(name, inputs=twice)
case("MAXIMUM", inputs=weighted(()))
case("POW", inputs=lambda net, x: [*positive(net, x), net.constant(0.7, "float32")])
for name in ("GREATER", "GREATER_EQUAL", "LESS", "LESS_EQUAL", "EQUAL", "NOT_EQUAL"):
    case(name, None, lambda net, x: [net.op("ROUND", [y]) for y in twice(net, x)], ["bool"])
for name in ("LOGICAL_AND", "LOGICAL_OR"):
    case(name, None, conditions, ["bool"])
case("LOGICAL_NOT", None, lambda net, x: conditions(net, x)[:1], ["bool"])
case("SELECT_V2", inputs=lambda net, x: [conditions(net, x)[0], x, net.weights(4)])
case("CAST", kinds=["int32"])
case("PRELU", inputs=weighted((1, 1, 4)))
case("PRELU", inputs=weighted((6, 8, 4)))
case("LEAKY_RELU", options("LeakyRelu", alpha=0.3))
case("GELU", options("Gelu"))
case("GELU", options("Gelu", approximate=True))
case("SOFTMAX", options("Softmax", beta=1.0))
case("SOFTMAX", options("Softmax", beta=0.4))
case("L2_NORMALIZATION", options("L2Norm"))
for name in ("MEAN", "SUM", "REDUCE_MAX", "REDUCE_MIN", "REDUCE_PROD"):
    case(name, options("Reducer", keepDims=True), given([3]))
for axes in ([1, 2], [1], [2], [-1], [0, 2], [1, 3], [2, 2], [0, 1, 2, 3], []):
    case("MEAN", options("Reducer"), given(axes))
case("MEAN", options("Reducer", keepDims=True), given([2, 1]))
case("ARG_MAX", options("ArgMax", outputType=4), given(-1), ["int64"])
case("ARG_MAX", options("ArgMax", outputType=2), given([1]), ["int32"])
case("ARG_MIN", options("ArgMin", outputType=2), given(3), ["int32"])

case("CONV_2D", window("Conv2D", SAME, (2, 3)), weighted((5, 3, 4, 4), (5,)))
case("CONV_2D", window("Conv2D", VALID, dilationWFactor=2), weighted((5, 2, 3, 4), (5,)))
case("CONV_2D", window("Conv2D", fusedActivationFunction=RELU6), weighted((6, 2, 2, 2), (6,)))
case(
    "DEPTHWISE_CONV_2D",
    window("DepthwiseConv2D", SAME, (2, 1), depthMultiplier=2, fusedActivationFunction=RELU),
    weighted((1, 3, 2, 8), (8,)),
)
case(
    "DEPTHWISE_CONV_2D",
    window("DepthwiseConv2D", depthMultiplier=1, dilationHFactor=3),
    weighted((1, 3, 3, 4), (4,)),
)
for padding, size, kernel in (
    (SAME, (12, 16), (3, 4)),
    (SAME, (11, 15), (3, 2)),
    (SAME, (12, 16), (1, 1)),
    (VALID, (13, 16), (3, 2)),
    (VALID, (14, 17), (3, 2)),
):
    case(
        "TRANSPOSE_CONV",
        window("TransposeConv", padding, (2, 2), fusedActivationFunction=RELU6),
        lambda net, x, size=size, kernel=kernel: [
            net.constant([1, *size, 3]),
            net.weights(3, *kernel, 4),
            x,
            *([net.weights(3)] if kernel != (1, 1) else []),
        ],
    )
for name in ("MAX_POOL_2D", "AVERAGE_POOL_2D"):
    case(name, window("Pool2D", SAME, (2, 3), filterHeight=3, filterWidth=4))
    case(name, window("Pool2D", SAME, filterHeight=9, filterWidth=9))
    case(name, window("Pool2D", VALID, (2, 2), filterHeight=3, filterWidth=3))
for name in ("Bilinear", "NearestNeighbor"):
    for flags in ({}, {"alignCorners": True}, {"halfPixelCenters": True}):
        for size in ([12, 19], [4, 1]):
            operator = "RESIZE_BILINEAR" if name == "Bilinear" else "RESIZE_NEAREST_NEIGHBOR"
            case(operator, options(f"Resize{name}", **flags), given(size))
case("DEPTH_TO_SPACE", options("DepthToSpace", blockSize=2), lambda net, x: [
    net.op("CONCATENATION", twice(net, x), options("Concatenation", axis=3))
])  # fmt: skip
case("SPACE_TO_DEPTH", options("SpaceToDepth", blockSize=2))
case("FULLY_CONNECTED", options("FullyConnected"), weighted((5, 192), (5,)))
case("FULLY_CONNECTED", options("FullyConnected"), weighted((5, 32), None))
case("FULLY_CONNECTED", options("FullyConnected", keepNumDims=True), weighted((5, 4), (5,)))
case("BATCH_MATMUL", options("BatchMatMul"), weighted((4, 3)))
case("BATCH_MATMUL", options("BatchMatMul", adjY=True), weighted((3, 4)))
case("BATCH_MATMUL", options("BatchMatMul", adjX=True), twice)

case("RESHAPE", inputs=given([2, -1, 3]))
case(
    "RESHAPE",
    inputs=lambda net, x: [x, net.op("SHAPE", [x], options("Shape", outType=2), kind="int32")],
)
case("SQUEEZE", options("Squeeze", squeezeDims=[0]))
case("EXPAND_DIMS", inputs=given(-2))
case("TRANSPOSE", inputs=given([0, 2, 3, 1]))
case("PAD", inputs=given(PADDING))
case("PADV2", inputs=lambda net, x: [x, net.constant(PADDING), net.constant([-3], "float32")])
case("MIRROR_PAD", options("MirrorPad", mode=0), given(PADDING))
case("MIRROR_PAD", options("MirrorPad", mode=1), given([[0, 0], [1, 1], [1, 0], [0, 0]]))
for axis in (1, 2, -1):
    case("CONCATENATION", options("Concatenation", axis=axis), twice)
    case("PACK", options("Pack", axis=axis, valuesCount=2), twice)
    case("GATHER", options("Gather", axis=axis), given([[3, 0], [1, 1]]))
    case("REVERSE_V2", inputs=given([axis % 4]))
    case(
        "SPLIT",
        options("Split", numSplits=2),
        lambda net, x, axis=axis: [net.constant(axis), x],
        ["float32"] * 2,
    )
case("CONCATENATION", options("Concatenation", axis=3), weighted((1, 6, 8, 2)))
case("SPLIT_V", options("SplitV", numSplits=3), given([1, -1, 2], 2), ["float32"] * 3)
case("UNPACK", options("Unpack", axis=-1, num=4), kinds=["float32"] * 4)
case("SLICE", inputs=given([0, 1, 2, 1], [-1, 3, -1, 2]))
for masks, begin, end, step in (
    ({}, [0, 1, -6, 0], [1, 99, -1, 4], [1, 2, 3, 1]),
    ({"beginMask": 3, "endMask": 7}, [0, 0, 5, 3], [0, 0, 0, 0], [1, -1, -2, -1]),
    ({"shrinkAxisMask": 6}, [0, -1, 2, 0], [1, 0, 3, 4], [1, 1, 1, 1]),
    ({"ellipsisMask": 1}, [0, 1], [0, 3], [1, 1]),
    ({"newAxisMask": 2}, [0, 0, 1], [1, 0, 4], [1, 1, 1]),
    ({"offset": True}, [0, 1, 2, 1], [1, 2, 3, 2], [1, 1, 1, 1]),
):
    case("STRIDED_SLICE", options("StridedSlice", **masks), given(begin, end, step))
case("TILE", inputs=given([1, 2, 1, 3]))
case("BROADCAST_TO", inputs=given([2, 3, 6, 8, 4]))
case("SPACE_TO_BATCH_ND", inputs=given([2, 3], [[1, 1], [0, 1]]))
case(
    "SPACE_TO_BATCH_ND", inputs=lambda net, x: given([2], [[1, 1]])(net, reshaped(net, x, 1, 48, 4))
)
case(
    "BATCH_TO_SPACE_ND",
    inputs=lambda net, x: given([2, 3], [[1, 0], [1, 2]])(net, reshaped(net, x, 6, 2, 4, 4)),
)

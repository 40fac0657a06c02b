"""Models of one int8 operator each."""

import numpy as np

from tests.models.tflite.builder import RELU, RELU6, SAME, VALID, Codes, Net, options, window

MAP = (1, 8, 8, 4)
ROWS = (16, 16)


class Int8Net(Net):
    """With `ties`, scales are powers of two, so that many results lie halfway between two codes."""

    def __init__(self, seed, ties):
        super().__init__(seed)
        self.ties = ties

    def scale(self, power, count=()):
        spread = self.rng.integers(0, 2, count) if self.ties else self.rng.uniform(-1, 1, count)
        return np.float32(2.0 ** (power + spread))

    def codes(self, power=-4):
        return Codes(self.scale(power), int(self.rng.integers(-40, 40)))

    def stored(self, shape, codes):
        return self.constant(self.rng.integers(-127, 128, shape), codes)

    def layer(self, source, shape, axis, per_channel=True):
        """Weights and bias. For ties the weights are small, so that few bits are rounded away."""
        top, power = (2, -3) if self.ties else (128, -9)
        scales = self.scale(power, shape[axis] if per_channel else ())
        values = self.rng.integers(1 - top, top, shape)
        bias = self.rng.integers(-50 * top, 50 * top, shape[axis])
        return [
            self.constant(values, Codes(scales, axis=axis)),
            self.constant(bias, Codes(scales * source.scale, dtype="int32")),
        ]


def convolution(kind, kernel, result, per_channel=True, **fields):
    def build(net):
        source, depthwise = net.codes(), kind == "DepthwiseConv2D"
        inputs = [net.input(MAP, source), *net.layer(source, kernel, 3 * depthwise, per_channel)]
        operator = "DEPTHWISE_CONV_2D" if depthwise else "CONV_2D"
        net.op(operator, inputs, window(kind, **fields), result, net.codes())

    return build


def transpose_conv(result, padding):
    def build(net):
        source = net.codes()
        weights, bias = net.layer(source, (3, 3, 3, 4), 0)
        inputs = [net.constant(result), weights, net.input(MAP, source), bias]
        settings = window("TransposeConv", padding, (2, 2))
        net.op("TRANSPOSE_CONV", inputs, settings, result, net.codes())

    return build


def fully_connected(per_channel, shape=ROWS, **fields):
    def build(net):
        source = net.codes()
        inputs = [net.input(shape, source), *net.layer(source, (24, shape[-1]), 0, per_channel)]
        settings = options("FullyConnected", **fields)
        net.op("FULLY_CONNECTED", inputs, settings, (*shape[:-1], 24), net.codes())

    return build


def matmul_by_weights(net):
    inputs = [net.input((4, 8, 8), net.codes()), net.stored((8, 8), Codes(net.scale(-7)))]
    net.op("BATCH_MATMUL", inputs, options("BatchMatMul", adjY=True), (4, 8, 8), net.codes(-2))


def binary(operator, settings=None, first=MAP, second=MAP, stored=False, power=-3):
    def build(net):
        a, b = net.input(first, net.codes()), (net.stored if stored else net.input)
        net.op(operator, [a, b(second, net.codes())], settings, first, net.codes(power))

    return build


def unary(operator, settings=None, constants=(), shape=MAP, result=None, output=None, power=-4):
    """`output` is its encoding, or a power of two near its scale; by default it is the input's."""

    def build(net):
        source = net.codes(power)
        inputs = [net.input(shape, source), *map(net.constant, constants)]
        codes = net.codes(output) if isinstance(output, int) else output or source
        net.op(operator, inputs, settings, result or shape, codes)

    return build


def pool(operator, size, result, **fields):
    settings = window("Pool2D", filterHeight=size[0], filterWidth=size[1], **fields)
    return unary(operator, settings, result=result)


def reduction(operator, axes, result, shape=MAP, output=None):
    settings = options("Reducer", keepDims=len(result) == len(shape))
    return unary(operator, settings, [axes], shape, result, output)


def softmax(shape=ROWS, beta=1.0):
    return unary("SOFTMAX", options("Softmax", beta=beta), shape=shape, output=PROBABILITY)


def resize(kind, size, **fields):
    operator = "RESIZE_BILINEAR" if kind == "Bilinear" else "RESIZE_NEAREST_NEIGHBOR"
    return unary(operator, options(f"Resize{kind}", **fields), [size], result=(1, *size, 4))


def on_one_grid(operator, result, settings=None):
    def build(net):
        codes = net.codes()
        net.op(operator, [net.input(MAP, codes), net.input(MAP, codes)], settings, result, codes)

    return build


def pad_with_value(net):
    codes = net.codes()
    inputs = [net.input(MAP, codes), net.constant(PADDING), net.constant(77, codes)]
    net.op("PADV2", inputs, None, PADDED, codes)


def prelu(net):
    inputs = [net.input(MAP, net.codes()), net.stored((1, 1, 4), net.codes(-8))]
    net.op("PRELU", inputs, None, MAP, net.codes())


def split(net):
    codes = net.codes()
    halves = [net.tensor((1, 8, 8, 2), codes) for _ in range(2)]
    inputs = [net.constant(3), net.input(MAP, codes)]
    net.add("SPLIT", inputs, halves, options("Split", numSplits=2))


def quantize_floats(net):
    net.op("QUANTIZE", [net.input(MAP)], None, MAP, net.codes())


PROBABILITY = Codes(1 / 256, -128)
PADDING, PADDED = [[0, 0], [1, 2], [2, 0], [0, 1]], (1, 11, 10, 5)
HALF = (1, 4, 4, 4)

EXACT = {
    "CONV_2D": convolution("Conv2D", (6, 3, 3, 4), (1, 8, 8, 6)),
    "CONV_2D per tensor": convolution("Conv2D", (6, 3, 3, 4), (1, 8, 8, 6), per_channel=False),
    "CONV_2D strided": convolution(
        "Conv2D", (6, 3, 2, 4), (1, 4, 3, 6), strides=(2, 3), fusedActivationFunction=RELU
    ),
    "CONV_2D dilated": convolution(
        "Conv2D", (6, 3, 3, 4), (1, 4, 6, 6), padding=VALID, dilationHFactor=2
    ),
    "CONV_2D relu6": convolution("Conv2D", (4, 3, 3, 4), MAP, fusedActivationFunction=RELU6),
    "CONV_2D grouped": convolution("Conv2D", (6, 3, 3, 2), (1, 8, 8, 6)),
    "DEPTHWISE_CONV_2D": convolution("DepthwiseConv2D", (1, 3, 3, 4), MAP, depthMultiplier=1),
    "DEPTHWISE_CONV_2D doubling": convolution(
        "DepthwiseConv2D", (1, 3, 3, 8), (1, 4, 4, 8), depthMultiplier=2, strides=(2, 2)
    ),
    "TRANSPOSE_CONV same": transpose_conv((1, 16, 16, 3), SAME),
    "TRANSPOSE_CONV valid": transpose_conv((1, 17, 17, 3), VALID),
    "FULLY_CONNECTED per tensor": fully_connected(False),
    "FULLY_CONNECTED per channel": fully_connected(True, fusedActivationFunction=RELU),
    "FULLY_CONNECTED rank 3": fully_connected(False, (1, 8, 16), keepNumDims=True),
    "BATCH_MATMUL": binary("BATCH_MATMUL", options("BatchMatMul"), (4, 8, 8), (4, 8, 8), power=0),
    "BATCH_MATMUL constant": matmul_by_weights,
    "ADD": binary("ADD", options("Add")),
    "ADD relu6": binary("ADD", options("Add", fusedActivationFunction=RELU6)),
    "ADD broadcast": binary("ADD", options("Add"), second=(1, 1, 1, 4)),
    "ADD constant": binary("ADD", options("Add"), second=(4,), stored=True),
    "SUB": binary("SUB", options("Sub")),
    "SUB constant": binary("SUB", options("Sub"), second=(4,), stored=True),
    "MUL": binary("MUL", options("Mul"), power=-2),
    "MUL broadcast": binary("MUL", options("Mul"), second=(1, 1, 1, 4), power=-2),
    "MUL constant": binary("MUL", options("Mul"), second=(4,), stored=True, power=-2),
    "AVERAGE_POOL_2D": pool("AVERAGE_POOL_2D", (2, 2), HALF, padding=VALID, strides=(2, 2)),
    "AVERAGE_POOL_2D same": pool("AVERAGE_POOL_2D", (3, 4), MAP),
    "AVERAGE_POOL_2D whole": pool("AVERAGE_POOL_2D", (8, 8), (1, 1, 1, 4), padding=VALID),
    "AVERAGE_POOL_2D relu": pool("AVERAGE_POOL_2D", (2, 2), MAP, fusedActivationFunction=RELU),
    "MAX_POOL_2D": pool("MAX_POOL_2D", (3, 3), HALF, strides=(2, 2)),
    "MAX_POOL_2D relu6": pool("MAX_POOL_2D", (2, 2), MAP, fusedActivationFunction=RELU6),
    "MEAN": reduction("MEAN", [1, 2], (1, 1, 1, 64), (1, 2, 2, 64), output=-5),
    "MEAN same scale": reduction("MEAN", [1, 2], (1, 64), (1, 2, 2, 64)),
    "MEAN 7x7": reduction("MEAN", [1, 2], (1, 64), (1, 7, 7, 64), output=-6),
    "MEAN last axis": reduction("MEAN", [-1], (64, 1), (64, 6), output=-5),
    "SUM": reduction("SUM", [3], (1, 8, 8), output=-2),
    "REDUCE_MAX": reduction("REDUCE_MAX", [1], (1, 8, 4)),
    "SOFTMAX": softmax(),
    "SOFTMAX long": softmax((4, 300)),
    "SOFTMAX beta": softmax(beta=0.7),
    "RELU": unary("RELU", output=-3),
    "RELU6": unary("RELU6"),
    "LEAKY_RELU": unary("LEAKY_RELU", options("LeakyRelu", alpha=0.1), output=-4),
    "LEAKY_RELU quarter": unary("LEAKY_RELU", options("LeakyRelu", alpha=0.25), output=-3),
    "QUANTIZE coarser": unary("QUANTIZE", output=-2),
    "QUANTIZE finer": unary("QUANTIZE", output=-5),
    "QUANTIZE to uint8": unary("QUANTIZE", output=Codes(0.25, 120, "uint8")),
    "PAD": unary("PAD", constants=[PADDING], result=PADDED),
    "PADV2": pad_with_value,
    "MIRROR_PAD": unary("MIRROR_PAD", options("MirrorPad", mode=0), [PADDING], result=PADDED),
    "CONCATENATION": on_one_grid("CONCATENATION", (1, 8, 8, 8), options("Concatenation", axis=3)),
    "RESHAPE": unary("RESHAPE", constants=[ROWS], result=ROWS),
    "TRANSPOSE": unary("TRANSPOSE", constants=[(0, 3, 1, 2)], result=(1, 4, 8, 8)),
    "SLICE": unary("SLICE", constants=[(0, 1, 2, 0), HALF], result=HALF),
    "STRIDED_SLICE": unary(
        "STRIDED_SLICE", options("StridedSlice"), [(0, 1, 0, 0), MAP, (1, 2, 2, 1)], result=HALF
    ),
    "SPLIT": split,
    "GATHER": unary("GATHER", options("Gather", axis=3), [(3, 0)], result=(1, 8, 8, 2)),
    "DEPTH_TO_SPACE": unary(
        "DEPTH_TO_SPACE", options("DepthToSpace", blockSize=2), result=(1, 16, 16, 1)
    ),
    "SPACE_TO_DEPTH": unary(
        "SPACE_TO_DEPTH", options("SpaceToDepth", blockSize=2), result=(1, 4, 4, 16)
    ),
    "RESIZE_NEAREST_NEIGHBOR": resize("NearestNeighbor", (16, 12)),
    "RESIZE_NEAREST_NEIGHBOR centres": resize("NearestNeighbor", (16, 12), halfPixelCenters=True),
    "RESIZE_NEAREST_NEIGHBOR corners": resize("NearestNeighbor", (15, 12), alignCorners=True),
    # TFLite Micro pads this one with the code 0, where LiteRT and we pad with the zero point.
    "SPACE_TO_BATCH_ND": unary(
        "SPACE_TO_BATCH_ND", constants=[(2, 2), [(0, 0), (0, 0)]], result=(4, 4, 4, 4)
    ),
    "BATCH_TO_SPACE_ND": unary(
        "BATCH_TO_SPACE_ND", None, [(2, 2), [(1, 1), (0, 2)]], (4, 5, 5, 4), MAP
    ),
    "PRELU": prelu,
    "QUANTIZE floats": quantize_floats,
    "RESIZE_BILINEAR": resize("Bilinear", (16, 16)),
    "RESIZE_BILINEAR centres": resize("Bilinear", (16, 16), halfPixelCenters=True),
    "RESIZE_BILINEAR corners": resize("Bilinear", (13, 19), alignCorners=True),
    "RESIZE_BILINEAR uneven": resize("Bilinear", (13, 19), halfPixelCenters=True),
    "HARD_SWISH": unary("HARD_SWISH", output=-4),
    "ELU": unary("ELU", output=-4),
    "ABS": unary("ABS", output=-4),
}
# These follow the true function, where TFLite Micro has a fixed-point series.
CLOSE = {
    "LOGISTIC": unary("LOGISTIC", output=PROBABILITY),
    "TANH": unary("TANH", output=Codes(1 / 128), power=-5),
}

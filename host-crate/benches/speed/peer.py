"""The benchmark's peer. Evaluates each line from the benchmark, and prints its value."""

import math
import sys
import time

import torch
import torch.nn.functional as F

torch.backends.cudnn.benchmark = True
TYPES = {"f32": torch.float32, "tf32": torch.float32, "f64": torch.float64,
         "f16": torch.float16, "bf16": torch.bfloat16}
prepared = noise = None


def version():
    return f"PyTorch {torch.__version__} (cuDNN {torch.backends.cudnn.version()})"


def normal(mode, *shape):
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = mode == "tf32"
    return torch.randn(shape, dtype=TYPES[mode], device="cuda")


def product(mode, batch, m, n, k, transposes, fused):
    def operand(rows, columns, letter):
        stack = [batch] if batch > 1 else []
        return normal(mode, *stack, columns, rows).mT if letter == "T" else normal(mode, *stack, rows, columns)

    a, b = operand(m, k, transposes[0]), operand(k, n, transposes[1])
    out = a @ b
    if fused:
        bias = normal(mode, n)
        return lambda: torch._addmm_activation(bias, a, b)
    return lambda: torch.matmul(a, b, out=out)


def convolution(mode, result, x, w, stride, padding, groups, input_order, output_order):
    formats = {"NCHW": torch.contiguous_format, "NHWC": torch.channels_last}
    x, w = (normal(mode, *shape).contiguous(memory_format=formats[input_order]) for shape in (x, w))
    if result != "y":
        dy = torch.randn_like(F.conv2d(x, w, None, stride, padding, 1, groups))
        options = [stride] * 2, [padding] * 2, [1, 1], False, [0, 0], groups, [result == "dx", result == "dw", False]
        return lambda: torch.ops.aten.convolution_backward(dy, x, w, None, *options)
    return lambda: F.conv2d(x, w, None, stride, padding, 1, groups).contiguous(memory_format=formats[output_order])


def reduction(name, shape, axis):
    x = normal("f32", *shape)
    return lambda: getattr(x, name)(axis)


def im2col(shape, window, padding):
    x = normal("f32", *shape)
    return lambda: F.unfold(x, window, padding=padding)


def add(size):
    a, b, out = (normal("f32", size) for _ in range(3))
    return lambda: torch.add(a, b, out=out)


def lying(mode, shape, lie):
    if lie == "Row":
        return normal(mode, 1, shape[1])
    if lie == "Column":
        return normal(mode, shape[0], 1)
    if lie == "Padded":
        return normal(mode, shape[0], shape[1] + 2)[:, :-2]
    if lie == "Offset":
        return normal(mode, shape[0] + 1)[1:]
    if lie == "Transposed":
        return normal(mode, shape[1], shape[0]).t()
    if lie == "ChannelsLast":
        return normal(mode, *shape).contiguous(memory_format=torch.channels_last)
    return normal(mode, *shape)


def mapping(work, mode, result, shape, lies):
    inputs = [lying(mode, shape, lie) for lie in lies]
    a, b, out = inputs[0], inputs[-1], normal(result, *shape)

    def polynomial():
        value = a
        for _ in range(4):
            value = (value * a + b) * b + a
        return value

    return {"Polynomial": polynomial, "Gelu": lambda: torch.nn.functional.gelu(a),
            "Exp": lambda: torch.exp(a, out=out), "Cast": lambda: out.copy_(a)}[work]


def distances(side, axes):
    a, b = normal("f32", side, side), normal("f32", side, side)
    return lambda: (a - b).square().sum(axes)


def heat(side):
    grid, following = normal("f32", side, side), normal("f32", side, side)

    def step():
        here = grid[1:-1, 1:-1]
        around = grid[:-2, 1:-1] + grid[2:, 1:-1] + grid[1:-1, :-2] + grid[1:-1, 2:]
        following[1:-1, 1:-1] = here + 0.2 * (around - 4.0 * here)

    return step


def resnet(mode, batch, channels_last, images_start):
    """Batch norm is folded, and the weights are the benchmark's own."""
    normal(mode, 1)
    used, order = 0, torch.channels_last if channels_last else torch.contiguous_format

    def take(shape, scale):
        nonlocal used
        used += math.prod(shape)
        tensor = (noise[used - math.prod(shape):used].view(shape) * scale).to(TYPES[mode])
        return tensor.contiguous(memory_format=order) if len(shape) == 4 else tensor

    def layer(filters, channels, window, stride):
        w, bias = take((filters, channels, window, window), (channels * window * window) ** -0.5), take((filters,), 0.1)
        return lambda x: F.conv2d(x, w, bias, stride, window // 2)

    stem, blocks, channels = layer(64, 3, 7, 2), [], 64
    for filters in [64, 64, 128, 128, 256, 256, 512, 512]:
        first, second = layer(filters, channels, 3, filters // channels), layer(filters, filters, 3, 1)
        blocks.append((first, second, layer(filters, channels, 1, 2) if filters != channels else lambda x: x))
        channels = filters
    classes, class_bias = take((1000, 512), 0.05), take((1000,), 0.1)
    used = images_start
    images = take((batch, 3, 224, 224), 1)

    def logits():
        x = F.max_pool2d(stem(images).relu_(), 3, 2, 1)
        for first, second, shortcut in blocks:
            x = second(first(x).relu_()).add_(shortcut(x)).relu_()
        return F.linear(x.mean((2, 3)), classes, class_bias)

    return logits


def solver_step(mode, method, n):
    a, b, x = normal(mode, n, n) / (2 * n ** 0.5), normal(mode, n), normal(mode, n) * 0
    residual, downhill = -b, a.T @ b
    direction, square = downhill.clone(), downhill @ downhill

    def descent():
        x.addmv_(a.T, F.hardshrink(torch.addmv(b, a, x, beta=-1), 0.0), alpha=-1)

    def cgls():
        image = a @ direction
        ratio = square / (image @ image)
        x.addcmul_(ratio, direction)
        residual.addcmul_(ratio, image)
        downhill.addmv_(a.T, residual, beta=0, alpha=-1)
        new_square = downhill @ downhill
        torch.addcmul(downhill, new_square / square, direction, out=direction)
        square.copy_(new_square)

    return {"Cgls": cgls, "Descent": descent}[method]


def small_product(side, allocates):
    a, b, out = (normal("f32", side, side) for _ in range(3))
    return (lambda: torch.mm(a, b)) if allocates else (lambda: torch.mm(a, b, out=out))


def call_time(make, sets, calls):
    rotation = [make() for _ in range(sets)]
    rotation[0]()
    torch.cuda.synchronize()
    start = time.perf_counter()
    for call in rotation * (calls // sets):
        call()
    torch.cuda.synchronize()
    return (time.perf_counter() - start) * 1e6 / calls


def bus_time(size, direction):
    host, device = torch.empty(size, dtype=torch.uint8).pin_memory(), torch.empty(size, dtype=torch.uint8).cuda()
    target, source = (device, host) if direction == "up" else (host, device)
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    target.copy_(source)
    start.record()
    target.copy_(source)
    end.record()
    end.synchronize()
    return start.elapsed_time(end) * 1000


def load(path, size):
    global noise
    noise = torch.from_file(path, size=size, dtype=torch.float32).cuda()


def error(mode, data, side, k):
    x = noise[:2 * side * k]
    if data == "positive":
        x = x.abs()
    if data == "wide":
        exponents = (x.view(torch.int32).long() & 0xFFFFFFFF) % 41 + 107
        x = x * (exponents << 23).int().view(torch.float32)
    a, b = x[:side * k].view(side, k), x[side * k:].view(k, side)
    exact, scale = a.double() @ b.double(), a.double().abs() @ b.double().abs()
    torch.backends.cuda.matmul.allow_tf32 = mode == "tf32"
    return ((a @ b - exact) / scale).square().mean().sqrt().item()


def prepare(make, sets, calls):
    global prepared
    prepared = None
    rotation = [make() for _ in range(sets)]
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        rotation[0]()
        rotation[0]()
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    # A result is kept until its set's next turn, so that the outputs rotate too.
    results = [None] * sets
    with torch.cuda.graph(graph):
        for call in range(calls):
            results[call % sets] = None
            results[call % sets] = rotation[call % sets]()
    prepared = graph, calls, (rotation, results)


def times(replays):
    graph, calls, _ = prepared

    def one():
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        graph.replay()
        start.record()
        graph.replay()
        end.record()
        end.synchronize()
        return str(start.elapsed_time(end) * 1000 / calls)

    return " ".join([one() for _ in range(replays)])


for line in sys.stdin:
    print(eval(line), flush=True)

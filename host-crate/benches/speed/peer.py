"""The benchmark's peer. Evaluates each line from the benchmark, and prints its value."""

import sys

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


def bus():
    host, device = torch.empty(1 << 30, dtype=torch.uint8).pin_memory(), torch.empty(1 << 30, dtype=torch.uint8).cuda()

    def rate(target, source):
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        target.copy_(source)
        start.record()
        target.copy_(source)
        end.record()
        end.synchronize()
        return (1 << 30) / start.elapsed_time(end) / 1e6

    return f"{rate(device, host):.1f} GB/s up, {rate(host, device):.1f} GB/s down"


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


def prepare(call, calls):
    global prepared
    prepared = None
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        call()
        call()
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for _ in range(calls):
            call()
    prepared = graph, calls, call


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

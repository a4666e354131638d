"""The benchmark's peer. Evaluates each line from the benchmark, and prints its value."""

import math
import sys
import time

import torch
import torch.nn.functional as F
from torch.nn.attention import SDPBackend, sdpa_kernel

torch.backends.cudnn.benchmark = True
TYPES = {"f32": torch.float32, "tf32": torch.float32, "f64": torch.float64,
         "f16": torch.float16, "bf16": torch.bfloat16}
prepared = noise = None


def version():
    return f"PyTorch {torch.__version__} (cuDNN {torch.backends.cudnn.version()})"


def normal(mode, *shape):
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = mode == "tf32"
    return torch.randn(shape, dtype=TYPES[mode], device="cuda")


def product(mode, batch, m, n, k, transposes, steps):
    """cuBLASLt fuses a bias with ReLU or with the tanh form of GELU. Otherwise a product takes one addend."""
    stack = [batch] if batch > 1 else []

    def operand(rows, columns, letter):
        return normal(mode, *stack, columns, rows).mT if letter == "T" else normal(mode, *stack, rows, columns)

    a, b = operand(m, k, transposes[0]), operand(k, n, transposes[1])
    out, multiply_add = a @ b, torch.baddbmm if stack else torch.addmm
    addends = [normal(mode, n)] * ("bias" in steps) + [normal(mode, *out.shape) for step in steps if step == "residual"]
    in_place = {"relu": torch.relu_, "gelu": torch.ops.aten.gelu_, "silu": torch.ops.aten.silu_,
                "sigmoid": torch.sigmoid_, "tanh": torch.tanh_}
    if steps in (["bias", "relu"], ["bias", "gelu"]) and not stack:
        return lambda: torch._addmm_activation(addends[0], a, b, use_gelu="gelu" in steps)

    def call():
        left = list(addends)
        if "beta" in steps:
            multiply_add(out, a, b, beta=0.5, out=out)
        elif left:
            multiply_add(left.pop(0), a, b, out=out)
        else:
            torch.matmul(a, b, out=out)
        for addend in left:
            out.add_(addend)
        for step in in_place.keys() & steps:
            in_place[step](out)

    return call


def in_order(x, is_channels_last):
    return x.movedim(1, -1).contiguous().movedim(-1, 1) if is_channels_last else x.contiguous()


def planar(*lists, filler=1):
    """One spatial axis as two, since only then does PyTorch keep the channels last."""
    return [[*values[:-1], filler, values[-1]] for values in lists]


def convolution(mode, result, x, w, stride, padding, dilation, groups, operands_last, result_last):
    if len(padding) == 1:
        (x, w), (padding,) = planar(x, w), planar(padding, filler=0)
    x, w = (in_order(normal(mode, *shape), operands_last) for shape in (x, w))
    rank = len(padding)
    options = [stride] * rank, padding, [dilation] * rank, False, [0] * rank, groups
    if result != "y":
        dy = in_order(torch.randn_like(torch.convolution(x, w, None, *options)), operands_last)
        return lambda: torch.ops.aten.convolution_backward(dy, x, w, None, *options, [result == "dx", result == "dw", False])
    return lambda: in_order(torch.convolution(x, w, None, *options), result_last)


def pooling(mode, function, x, window, stride, padding, is_channels_last, is_gradient):
    """The gradient of a maximum is given the indices, which the forward pass would have kept."""
    if len(padding) == 1:
        (x, window), (padding,) = planar(x, window), planar(padding, filler=0)
    x, rank = in_order(normal(mode, *x), is_channels_last), len(padding)
    if function == "mean" and window == list(x.shape[2:]):
        def forward():
            return x.mean(tuple(range(2, 2 + rank)), keepdim=True)

        dy, dx = forward(), torch.empty_like(x)
        return (lambda: torch.div(dy.expand_as(x), math.prod(window), out=dx)) if is_gradient else forward
    name = f"max_pool{rank}d_with_indices" if function == "max" else f"avg_pool{rank}d"
    options = window, [stride] * rank, padding, *([[1] * rank, False] if function == "max" else [False, True, None])

    def forward():
        return getattr(torch.ops.aten, name)(x, *options)

    y, *indices = forward() if function == "max" else [forward()]
    dy = torch.randn_like(y)
    return (lambda: getattr(torch.ops.aten, name + "_backward")(dy, x, *options, *indices)) if is_gradient else forward


def statistic(mode, name, shape):
    x = normal(mode, *shape)
    return {"Sum": lambda: x.sum(1), "Mean": lambda: x.mean(1), "Max": lambda: x.amax(1),
            "Var": lambda: x.var(1, correction=0)}[name]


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


def softmax(mode, shape, is_gradient, _order):
    x, dy = normal(mode, *shape), normal(mode, *shape)
    y = x.softmax(1)
    return (lambda: torch._softmax_backward_data(dy, y, 1, y.dtype)) if is_gradient else (lambda: x.softmax(1))


def layer_norm(mode, shape, is_gradient, _order):
    x, dy, scale, bias = normal(mode, *shape), normal(mode, *shape), normal(mode, shape[1]), normal(mode, shape[1])

    def forward():
        return torch.native_layer_norm(x, shape[1:], scale, bias, 1e-5)

    _, mean, inverse = forward()
    arguments = dy, x, shape[1:], mean, inverse, scale, bias, [True] * 3
    return (lambda: torch.ops.aten.native_layer_norm_backward(*arguments)) if is_gradient else forward


def batch_norm(mode, shape, is_gradient, order):
    """The parameters are f32 in both modes, as cuDNN needs."""
    x, dy = (lying(mode, shape, "ChannelsLast" if order == "NHWC" else "Dense") for _ in range(2))
    scale, bias = normal("f32", shape[1]), normal("f32", shape[1])

    def forward():
        return torch._batch_norm_impl_index(x, scale, bias, None, None, True, 0.1, 1e-5, True)

    _, mean, inverse, reserve, backend = forward()
    arguments = backend, x, dy, scale, None, None, mean, inverse, True, 1e-5, [True] * 3, reserve
    return (lambda: torch.ops.aten._batch_norm_impl_index_backward(*arguments)) if is_gradient else forward


def attend(q, k, v, is_causal, backend):
    kernels = {"cuDNN": SDPBackend.CUDNN_ATTENTION, "flash": SDPBackend.FLASH_ATTENTION,
               "efficient": SDPBackend.EFFICIENT_ATTENTION, "products": SDPBackend.MATH}
    with sdpa_kernel(kernels[backend]):
        return F.scaled_dot_product_attention(q, k, v, is_causal=bool(is_causal), enable_gqa=q.shape[1] != k.shape[1])


def attention(mode, queries, keys, is_causal, backend):
    q, k, v = (normal(mode, *shape) for shape in (queries, keys, keys))
    return lambda: attend(q, k, v, is_causal, backend)


def attention_error(mode, queries, keys, is_causal):
    normal(mode, 1)
    q, k, v = (noise[i:i + math.prod(shape)].view(shape).clone() for i, shape in enumerate((queries, keys, keys)))
    exact = attend(q.double(), k.double(), v.double(), is_causal, "products")
    return ((attend(q, k, v, is_causal, "efficient") - exact).norm() / exact.norm()).item()


def lookup(shape, count, distinct, adds):
    table, rows = normal("f32", *shape), normal("f32", count, shape[1])
    ids = torch.randint(distinct, [count], device="cuda")
    return (lambda: table.index_add_(0, ids, rows)) if adds else (lambda: torch.index_select(table, 0, ids, out=rows))


def cumsum(shape, axis):
    x, out = normal("f32", *shape).squeeze(0), normal("f32", *shape).squeeze(0)
    return lambda: torch.cumsum(x, axis - 2, out=out)


def greatest(shape, k):
    x = normal("f32", *shape).squeeze(0)
    return (lambda: x.topk(k)) if k < shape[1] else (lambda: x.sort(stable=True, descending=True))


def draw(size):
    return normal("f32", size).normal_


def offset_distances(queries, points):
    return torch.addmm(points.square().sum(1), queries, points.T, alpha=-2)


def k_means(count, clusters, dimensions):
    points, centres = normal("f32", count, dimensions), normal("f32", clusters, dimensions)
    ones = torch.ones(count, device="cuda")

    def step():
        owners = offset_distances(points, centres).argmin(1)
        sums = torch.zeros_like(centres).index_add_(0, owners, points)
        counts = torch.zeros(clusters, device="cuda").index_add_(0, owners, ones)[:, None]
        torch.where(counts > 0, sums / counts, centres, out=centres)

    return step


def nearest(count, queries, dimensions, k):
    points, queries = normal("f32", count, dimensions), normal("f32", queries, dimensions)
    return lambda: offset_distances(queries, points).topk(k, largest=False)


def training(mode, batch, side, widths, classes):
    """Like the example, it keeps no running statistics."""
    images, parameters = lying(mode, [batch, 3, side, side], "ChannelsLast"), []
    labels = torch.arange(batch, device="cuda") % classes

    def learned(tensor):
        parameters.append(tensor.requires_grad_())
        return tensor

    def layer(channels, filters, window, stride):
        w = learned(lying(mode, [filters, channels, window, window], "ChannelsLast") * (2 / channels) ** 0.5 / window)
        scale, bias = learned(torch.ones(filters, device="cuda")), learned(torch.zeros(filters, device="cuda"))
        return lambda x: F.batch_norm(F.conv2d(x, w, None, stride, window // 2), None, None, scale, bias, True)

    stem = layer(3, widths[0], 3, 1)
    blocks = [(layer(a, b, 3, 1 + (a != b)), layer(b, b, 3, 1), layer(a, b, 1, 2) if a != b else lambda x: x)
              for a, b in zip(widths[:1] + widths, widths)]
    weights, bias = learned(normal(mode, classes, widths[-1]) * 0.01), learned(torch.zeros(classes, device="cuda"))
    adam = torch.optim.Adam(parameters, 1e-4, fused=True, capturable=True)

    def step():
        x = stem(images).relu_()
        for first, second, shortcut in blocks:
            x = second(first(x).relu_()).add_(shortcut(x)).relu_()
        loss = F.cross_entropy(F.linear(x.mean((2, 3)), weights, bias), labels)
        for parameter, gradient in zip(parameters, torch.autograd.grad(loss, parameters)):
            parameter.grad = gradient.contiguous(memory_format=torch.channels_last) if gradient.dim() == 4 else gradient
        adam.step()

    # The optimiser makes its state in its first step, which must not be part of a graph.
    step()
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


def minilm(mode, sentences, tokens, vocabulary, width, heads, depth):
    """The weights are the benchmark's own. As in the example, one product gives the queries, keys and values."""
    normal(mode, 1)
    used = 0

    def take(shape, scale=1):
        nonlocal used
        used += math.prod(shape)
        return noise[used - math.prod(shape):used].view(shape) * scale

    def affine(*shape):
        return take(shape, shape[1] ** -0.5 if shape[1:] else 1).to(TYPES[mode]), take(shape[:1], 0.1).to(TYPES[mode])

    def layer():
        projection = [torch.cat(parts) for parts in zip(*[affine(width, width) for _ in range(3)])]
        return projection, affine(width, width), affine(width), affine(4 * width, width), affine(width, 4 * width), affine(width)

    words, positions = take((vocabulary, width)).to(TYPES[mode]), (take((tokens, width)) + take((1, width))).to(TYPES[mode])
    first_norm, layers = affine(width), [layer() for _ in range(depth)]
    places = torch.arange(sentences * tokens, device="cuda").view(sentences, tokens)
    ids, is_token = places * 7919 % vocabulary, places % tokens + places // tokens * 4 < tokens
    mask = torch.where(is_token, 0, -math.inf).to(TYPES[mode])

    def embed():
        x = F.layer_norm(F.embedding(ids, words) + positions, [width], *first_norm, 1e-12)
        for projection, mixing, norm, expansion, contraction, last_norm in layers:
            q, k, v = F.linear(x, *projection).view(sentences, tokens, 3, heads, -1).permute(2, 0, 3, 1, 4)
            joined = F.scaled_dot_product_attention(q, k, v, mask[:, None, None]).transpose(1, 2).flatten(2)
            x = F.layer_norm(F.linear(joined, *mixing).add_(x), [width], *norm, 1e-12)
            x = F.layer_norm(F.linear(F.gelu(F.linear(x, *expansion)), *contraction).add_(x), [width], *last_norm, 1e-12)
        return F.normalize((mask.softmax(1)[:, None] @ x)[:, 0])

    return embed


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
    try:
        print(eval(line), flush=True)
    except Exception as failure:
        print("failed:", repr(failure), flush=True)

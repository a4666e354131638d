"""Checks the example's logits against PyTorch, with batch norm not folded: python3 compare.py WEIGHTS DUMP"""

import json
import sys

import numpy
import torch
import torch.nn.functional as F

with open(sys.argv[1], "rb") as file:
    header, data = json.loads(file.read(int.from_bytes(file.read(8), "little"))), file.read()
with open(sys.argv[2]) as file:
    dump = json.load(file)
weights = {
    name: torch.tensor(numpy.frombuffer(data[slice(*entry["data_offsets"])], "<f4").reshape(entry["shape"]))
    for name, entry in header.items() if entry.get("dtype") == "F32"
}


def layer(x, conv, norm, stride):
    filters = weights[f"{conv}.weight"]
    statistics = (weights[f"{norm}.{name}"] for name in ["running_mean", "running_var", "weight", "bias"])
    return F.batch_norm(F.conv2d(x, filters, None, stride, filters.shape[2] // 2), *statistics)


x = F.max_pool2d(layer(torch.tensor(dump["input"]).view(1, 3, 224, 224), "conv1", "bn1", 2).relu(), 3, 2, 1)
for block in (f"layer{stage}.{index}" for stage in range(1, 5) for index in range(2)):
    shrinks = f"{block}.downsample.0.weight" in weights
    y = layer(x, f"{block}.conv1", f"{block}.bn1", 2 if shrinks else 1).relu()
    skip = layer(x, f"{block}.downsample.0", f"{block}.downsample.1", 2) if shrinks else x
    x = (layer(y, f"{block}.conv2", f"{block}.bn2", 1) + skip).relu()
logits = F.linear(x.mean((2, 3)), weights["fc.weight"], weights["fc.bias"])
difference = (logits - torch.tensor(dump["logits"])).abs().max().item()
print(f"the logits differ by at most {difference:.1e}")
sys.exit(0 if difference <= 1e-3 else 1)

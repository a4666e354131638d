"""Checks the example's embeddings against PyTorch's: python3 compare.py DUMP [FOLDER]"""

import json
import sys

import torch
from transformers import AutoModel, AutoTokenizer

with open(sys.argv[1], encoding="utf-8") as file:
    dump = json.load(file)
model = sys.argv[2] if len(sys.argv) > 2 else "sentence-transformers/all-MiniLM-L6-v2"
tokens = AutoTokenizer.from_pretrained(model)(
    dump["sentences"], padding=True, truncation=True, max_length=256, return_tensors="pt")
with torch.no_grad():
    states = AutoModel.from_pretrained(model)(**tokens).last_hidden_state
theirs = torch.nn.functional.normalize((states * tokens["attention_mask"][..., None]).sum(1))
difference = (torch.tensor(dump["embeddings"]).view_as(theirs) - theirs).abs().max().item()
print(f"the embeddings differ by at most {difference:.1e}")
sys.exit(not difference < 1e-4)

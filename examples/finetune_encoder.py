"""Fine-tune a pretrained sentence encoder on a CSV of texts and annotations.

Needs PyTorch and transformers. A fifth of the rows is held out, and scored after each epoch.
"""

import argparse
from fnmatch import fnmatchcase

import numpy as np
import pandas as pd
import torch
from sklearn.model_selection import train_test_split
from transformers import AutoModel, AutoTokenizer

import labeldist as ld
from labeldist.torch import DRAMHead, DRAMLoss

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("csv")
parser.add_argument("--text", required=True, help="the column of text")
parser.add_argument("--labels", required=True, help="a glob for the label columns")
parser.add_argument("--target", default="counts")
parser.add_argument("--encoder", default="sentence-transformers/all-MiniLM-L6-v2")
parser.add_argument("--epochs", type=int, default=2)
parser.add_argument("--device", default="cpu")
options = parser.parse_args()

table = pd.read_csv(options.csv, keep_default_na=False)
labels = [name for name in table if fnmatchcase(name, options.labels)]
train, test = train_test_split(table, test_size=0.2, random_state=0)

torch.manual_seed(0)
tokenizer = AutoTokenizer.from_pretrained(options.encoder)
encoder = AutoModel.from_pretrained(options.encoder).to(options.device)
head = DRAMHead(encoder.config.hidden_size, len(labels)).to(options.device)
loss = DRAMLoss(head, train[labels], target=options.target)
optimizer = torch.optim.AdamW(
    [{"params": encoder.parameters(), "lr": 5e-5}, {"params": head.parameters(), "lr": 1e-2}]
)


def scores(part, rows):
    texts = part[options.text].iloc[rows.numpy()].tolist()
    tokens = tokenizer(texts, padding=True, truncation=True, max_length=64, return_tensors="pt")
    tokens = tokens.to(options.device)
    mask = tokens["attention_mask"].unsqueeze(2)
    return head((encoder(**tokens).last_hidden_state * mask).sum(dim=1) / mask.sum(dim=1))


def report(name, shares):
    annotations = ld.targets.Annotations.parse(test[labels], options.target)
    print(f"{name}: held-out score {ld.metrics.default_score(annotations, shares):.4f}")


mean = ld.targets.Annotations.parse(train[labels], options.target).mean()
report("training mean", np.tile(mean, (len(test), 1)))
for epoch in range(1, options.epochs + 1):
    encoder.train()
    for rows in torch.randperm(len(train)).split(32):
        optimizer.zero_grad()
        loss(scores(train, rows), rows).backward()
        optimizer.step()
    encoder.eval()
    with torch.no_grad():
        batches = torch.arange(len(test)).split(64)
        shares = torch.cat([head.mean(scores(test, rows).double()) for rows in batches])
    report(f"epoch {epoch}", shares.cpu().numpy())

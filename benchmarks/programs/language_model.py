"""Trains a small Transformer language model: in a plain loop, or with Lightning, compiled, in bf16 or checkpointed."""

import argparse

import torch
from torch import nn
from torch.utils.checkpoint import checkpoint
from torch.utils.data import DataLoader

VOCABULARY, WIDTH, LAYERS, BATCH, LENGTH, BATCHES = 2000, 256, 2, 8, 128, 30


class LanguageModel(nn.Module):
    def __init__(self, recompute):
        super().__init__()
        self.embedding, self.head = nn.Embedding(VOCABULARY, WIDTH), nn.Linear(WIDTH, VOCABULARY)
        sizes = {"nhead": 4, "dim_feedforward": 4 * WIDTH, "dropout": 0.0, "batch_first": True}
        self.blocks = nn.ModuleList(nn.TransformerEncoderLayer(WIDTH, **sizes) for _ in range(LAYERS))
        self.recompute = recompute

    def forward(self, tokens):
        hidden = self.embedding(tokens)
        for block in self.blocks:
            hidden = checkpoint(block, hidden, use_reentrant=False) if self.recompute else block(hidden)
        return self.head(hidden)


def loss_of(model, tokens):
    return nn.functional.cross_entropy(model(tokens).flatten(0, 1), tokens.roll(-1, 1).flatten())


def train_with_lightning(model, loader):
    import lightning

    class Task(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.model = model

        def training_step(self, tokens):
            return loss_of(self.model, tokens)

        def configure_optimizers(self):
            return torch.optim.AdamW(self.parameters())

    lightning.Trainer(accelerator="cpu", max_epochs=1, logger=False, enable_checkpointing=False).fit(Task(), loader)


def train(model, loader, bf16):
    optimizer = torch.optim.AdamW(model.parameters())
    for tokens in loader:
        optimizer.zero_grad()
        with torch.autocast("cpu", torch.bfloat16, enabled=bf16):
            loss = loss_of(model, tokens)
        loss.backward()
        optimizer.step()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for flag in ("--lightning", "--compile", "--bf16", "--checkpoint"):
        parser.add_argument(flag, action="store_true")
    options = parser.parse_args()
    network = LanguageModel(options.checkpoint)
    network = torch.compile(network) if options.compile else network
    batches = DataLoader(torch.randint(VOCABULARY, (BATCH * BATCHES, LENGTH)), BATCH)
    if options.lightning:
        train_with_lightning(network, batches)
    else:
        train(network, batches, options.bf16)

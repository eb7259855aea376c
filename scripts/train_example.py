#!/usr/bin/env python3
"""Train a small policy on a store: the pattern to copy. On the sample it takes seconds on a CPU.

It shows that the data reaches a model and can be fitted. It holds nothing out, so its loss says
nothing about how well a policy would do.
"""

import argparse
import sys

import torch
from torch import nn

import peract2_zarr
from peract2_zarr.training import Normaliser, make_loader


class Policy(nn.Module):
    """Predicts the normalised motion to the next keyframe from poses, task and small images."""

    def __init__(self, store: peract2_zarr.Store) -> None:
        super().__init__()
        stats = peract2_zarr.stats(store, depth=False)
        self.poses = Normaliser(stats, "proprioception", "range")
        self.actions = Normaliser(stats, "relative_action", "range")
        self.task = nn.Embedding(len(store.tasks), 16)
        self.vision = nn.Sequential(
            nn.AdaptiveAvgPool2d(32),
            nn.Conv2d(3, 16, 4, stride=4),
            nn.ReLU(),
            nn.Conv2d(16, 4, 2, stride=2),
            nn.Flatten(),
        )
        self.shape = store.spec("action").shape
        outputs = torch.Size(self.shape).numel()
        self.head = nn.Sequential(nn.LazyLinear(256), nn.ReLU(), nn.Linear(256, outputs))

    def forward(self, batch: dict[str, torch.Tensor]) -> torch.Tensor:
        parts = [self.poses(batch["proprioception"]).flatten(1), self.task(batch["task_id"].long())]
        if "rgb" in batch:
            images = batch["rgb"].flatten(0, 1)[..., ::4, ::4].float() / 255 - 0.5
            parts.append(self.vision(images).reshape(len(batch["rgb"]), -1))
        return self.head(torch.cat(parts, dim=1)).reshape(-1, *self.shape)


def train(path: str, epochs: int) -> None:
    torch.manual_seed(0)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    store = peract2_zarr.open_store(path)
    arrays = [name for name in ("rgb", "proprioception", "action", "task_id") if name in store]
    loader = make_loader(store, batch_size=8, arrays=arrays, relative_actions=True)
    policy = Policy(store).to(device)
    optimiser = torch.optim.Adam(policy.parameters(), lr=2e-3)
    for epoch in range(1, epochs + 1):
        losses = []
        for batch in loader:
            batch = {name: batch[name].to(device, non_blocking=True) for name in arrays}
            loss = nn.functional.mse_loss(policy(batch), policy.actions(batch["action"]))
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            losses.append(loss.item())
        if epoch in (1, epochs) or epoch % 10 == 0:
            print(f"epoch {epoch:3d}  loss {sum(losses) / len(losses):.4f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("store", nargs="?", default="data/sample.zarr")
    parser.add_argument("--epochs", type=int, default=40)
    options = parser.parse_args()
    try:
        train(options.store, options.epochs)
    except peract2_zarr.Peract2ZarrError as error:
        sys.exit(f"error: {error}")

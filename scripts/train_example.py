#!/usr/bin/env python3
"""Train a small policy on a store and evaluate it: the pattern to copy. It takes seconds on a CPU.

It trains with augmentation, reports its errors on episodes that it has not seen, and replays one
of those through the adapter, as an evaluation loop would. The model is far too small to be good.
"""

import argparse
import sys
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.utils.data import default_collate

import peract2_zarr
from peract2_zarr import PolicyAdapter, Recipe, Store, geometry
from peract2_zarr.training import Loader, make_loader
from peract2_zarr.transforms import ColourJitter, RandomRigid


class Policy(nn.Module):
    """Predicts the motion to the next keyframe from poses, the task and small images."""

    def __init__(self, tasks: int, action_shape: torch.Size) -> None:
        super().__init__()
        self.task = nn.Embedding(tasks, 16)
        self.vision = nn.Sequential(
            nn.AdaptiveAvgPool2d(32),
            nn.Conv2d(3, 16, 4, stride=4),
            nn.ReLU(),
            nn.Conv2d(16, 4, 2, stride=2),
            nn.Flatten(),
        )
        self.head = nn.Sequential(
            nn.LazyLinear(256),
            nn.ReLU(),
            nn.Linear(256, action_shape.numel()),
            nn.Unflatten(1, action_shape),
        )

    def forward(self, batch: dict[str, Any]) -> torch.Tensor:
        device = self.task.weight.device
        tasks = batch["task_id"].long().to(device)
        parts = [batch["proprioception"].to(device).flatten(1), self.task(tasks)]
        if "rgb" in batch:
            images = batch["rgb"].to(device).flatten(0, 1)[..., ::4, ::4]
            parts.append(self.vision(images / 255 - 0.5).reshape(len(tasks), -1))
        return self.head(torch.cat(parts, dim=1))


def training_loader(store: Store) -> Loader:
    arrays = ["proprioception", "action", "task_id"]
    augment: list[Any] = [RandomRigid(shift=0.05, yaw_degrees=10)]
    if "rgb" in store:
        arrays.append("rgb")
        augment.append(ColourJitter())
    return make_loader(
        store,
        batch_size=8,
        arrays=arrays,
        augment=augment,
        relative_actions=True,
        rotation="6d",
        normalise="quantile",
    )


def train(loader: Loader, epochs: int) -> Policy:
    action_shape = next(iter(loader))["action"].shape[1:]
    policy = Policy(len(loader.recipe.tasks), action_shape)
    policy.to("cuda" if torch.cuda.is_available() else "cpu")
    optimiser = torch.optim.Adam(policy.parameters(), lr=2e-3)
    for epoch in range(1, epochs + 1):
        losses = []
        for batch in loader:
            output = policy(batch)
            loss = nn.functional.mse_loss(output, batch["action"].to(output.device))
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            losses.append(loss.item())
        if epoch in (1, epochs) or epoch % 10 == 0:
            print(f"epoch {epoch:3d}  loss {sum(losses) / len(losses):.4f}")
    return policy


@torch.no_grad()
def evaluate(policy: Policy, recipe: Recipe, store: Store) -> None:
    predicted, stored = [], []
    for batch in make_loader(store, shuffle=False, world_size=1, recipe=recipe):
        predicted.append(recipe.decode(policy(batch).cpu(), batch))
        stored.append(recipe.decode(batch["action"], batch))
    found, right = torch.cat(predicted), torch.cat(stored)
    metres = (found[..., :3] - right[..., :3]).norm(dim=-1).mean()
    degrees = geometry.rotation_angle(found[..., 3:7], right[..., 3:7]).rad2deg().mean()
    wrong = ((found[..., 7] > 0.5) != (right[..., 7] > 0.5)).float().mean()
    print(
        f"held out ({len(store)} rows): position {100 * metres:.1f} cm, "
        f"rotation {degrees:.1f} degrees, gripper wrong in {wrong:.0%}"
    )


@torch.no_grad()
def replay(policy: Policy, adapter: PolicyAdapter, store: Store) -> None:
    """An episode's rows stand in for the robot's observations."""
    episode = store.episodes[0]
    adapter.reset(task=episode.task)
    for step, row in enumerate(store.take(episode.rows[store.is_keyframe(episode)[:-1]])):
        state = row["proprioception"][-1]
        frames = row["rgb"].transpose(0, 2, 3, 1) if "rgb" in row else ()
        rgb = dict(zip(store.cameras, frames, strict=False))
        item = adapter.encode(poses=state[:, :7], gripper_open=state[:, 7], rgb=rgb)
        poses = adapter.decode(policy(default_collate([item])))
        error = np.linalg.norm(poses[-1, :, :3] - row["action"][-1, :, :3], axis=-1).mean()
        command = adapter.to_rlbench(poses[0])
        print(f"step {step}: {len(command)} numbers for task.step, {100 * error:.1f} cm off")


def main(path: str, epochs: int) -> None:
    torch.manual_seed(0)
    store = peract2_zarr.open_store(path)
    ids = [episode.id for episode in store.episodes]
    if len(ids) < 2:
        sys.exit("error: the store needs two episodes or more, so that one can be held out.")
    held_out = store.select(episodes=ids[1::5])
    loader = training_loader(store.select(exclude=ids[1::5]))
    policy = train(loader, epochs)
    evaluate(policy, loader.recipe, held_out)
    replay(policy, PolicyAdapter(loader.recipe), held_out)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("store", nargs="?", default="data/sample.zarr")
    parser.add_argument("--epochs", type=int, default=40)
    arguments = parser.parse_args()
    try:
        main(arguments.store, arguments.epochs)
    except peract2_zarr.Peract2ZarrError as error:
        sys.exit(f"error: {error}")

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
from peract2_zarr import PolicyAdapter, Store, geometry
from peract2_zarr.training import Normaliser, make_loader
from peract2_zarr.transforms import ColourJitter, RandomRigid


class Policy(nn.Module):
    """Predicts the motion to the next keyframe from poses, the task and small images."""

    def __init__(self, store: Store) -> None:
        super().__init__()
        stats = peract2_zarr.stats(store, depth=False)
        self.poses = Normaliser(stats, "proprioception", "range", "6d", scale_rotation=False)
        self.actions = Normaliser(stats, "relative_action", "range", "6d", scale_rotation=False)
        for normaliser in (self.poses, self.actions):  # Augmentation widens the narrow ranges.
            normaliser.scale.clamp_(min=0.1)
        self.tasks = store.tasks
        self.task = nn.Embedding(len(store.tasks), 16)
        self.vision = nn.Sequential(
            nn.AdaptiveAvgPool2d(32),
            nn.Conv2d(3, 16, 4, stride=4),
            nn.ReLU(),
            nn.Conv2d(16, 4, 2, stride=2),
            nn.Flatten(),
        )
        self.shape = (*store.spec("action").shape[:2], 10)
        outputs = torch.Size(self.shape).numel()
        self.head = nn.Sequential(nn.LazyLinear(256), nn.ReLU(), nn.Linear(256, outputs))

    def forward(self, batch: dict[str, Any]) -> torch.Tensor:
        device = self.task.weight.device
        tasks = torch.tensor([self.tasks.index(task) for task in batch["task"]], device=device)
        parts = [self.poses(batch["proprioception"].to(device)).flatten(1), self.task(tasks)]
        if "rgb" in batch:
            images = batch["rgb"].to(device).flatten(0, 1)[..., ::4, ::4].float() / 255 - 0.5
            parts.append(self.vision(images).reshape(len(tasks), -1))
        return self.head(torch.cat(parts, dim=1)).reshape(-1, *self.shape)

    @torch.no_grad()
    def predict(self, batch: dict[str, Any]) -> torch.Tensor:
        return self.actions.inverse(self(batch)).cpu()


def train(store: Store, options: dict[str, Any], epochs: int) -> Policy:
    augment = [
        RandomRigid(shift=0.05, yaw_degrees=10),
        *[ColourJitter()] * ("rgb" in options["arrays"]),
    ]
    loader = make_loader(store, batch_size=8, augment=augment, **options)
    policy = Policy(store).to("cuda" if torch.cuda.is_available() else "cpu")
    optimiser = torch.optim.Adam(policy.parameters(), lr=2e-3)
    for epoch in range(1, epochs + 1):
        losses = []
        for batch in loader:
            output = policy(batch)
            loss = nn.functional.mse_loss(output, policy.actions(batch["action"].to(output.device)))
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            losses.append(loss.item())
        if epoch in (1, epochs) or epoch % 10 == 0:
            print(f"epoch {epoch:3d}  loss {sum(losses) / len(losses):.4f}")
    return policy


def evaluate(policy: Policy, store: Store, options: dict[str, Any]) -> None:
    loader = make_loader(store, shuffle=False, world_size=1, **options)
    pairs = [(policy.predict(batch), batch["action"]) for batch in loader]
    found, right = (
        geometry.convert_pose(torch.cat(x), "6d", "xyzw") for x in zip(*pairs, strict=True)
    )
    metres = (found[..., :3] - right[..., :3]).norm(dim=-1).mean()
    degrees = geometry.rotation_angle(found[..., 3:7], right[..., 3:7]).rad2deg().mean()
    wrong = ((found[..., 7] > 0.5) != (right[..., 7] > 0.5)).float().mean()
    print(
        f"held out ({len(store)} rows): position {100 * metres:.1f} cm, "
        f"rotation {degrees:.1f} degrees, gripper wrong in {wrong:.0%}"
    )


def replay(policy: Policy, adapter: PolicyAdapter, store: Store) -> None:
    """An episode's rows stand in for the simulator's observations."""
    episode = store.episodes[0]
    adapter.reset(task=episode.task)
    for step, row in enumerate(map(store.row, episode.rows[store.is_keyframe(episode)[:-1]])):
        state, cameras = row["proprioception"][-1], {}
        if "rgb" in row:
            row["rgb"] = row["rgb"].transpose(0, 2, 3, 1)
            names = ("rgb", "extrinsics", "intrinsics")
            cameras = {name: dict(zip(store.cameras, row[name], strict=True)) for name in names}
        item = adapter.encode(poses=state[:, :7], gripper_open=state[:, 7], **cameras)
        poses = adapter.decode(policy.predict(default_collate([item])))
        error = np.linalg.norm(poses[..., :3] - row["action"][..., :3], axis=-1).mean()
        command = adapter.to_rlbench(poses[0])
        print(f"step {step}: {len(command)} numbers for task.step, {100 * error:.1f} cm off")


def main(path: str, epochs: int) -> None:
    torch.manual_seed(0)
    store = peract2_zarr.open_store(path)
    ids = [episode.id for episode in store.episodes]
    if len(ids) < 2:
        sys.exit("error: the store needs two episodes or more, so that one can be held out.")
    held_out = store.select(episodes=ids[1::5])
    seen = store.select(episodes=sorted(set(ids) - set(ids[1::5])))
    arrays = [name for name in ("rgb", "proprioception", "action") if name in store]
    options: dict[str, Any] = {"arrays": arrays, "relative_actions": True, "rotation": "6d"}
    policy = train(seen, options, epochs)
    evaluate(policy, held_out, options)
    replay(policy, PolicyAdapter(seen, **options), held_out)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("store", nargs="?", default="data/sample.zarr")
    parser.add_argument("--epochs", type=int, default=40)
    arguments = parser.parse_args()
    try:
        main(arguments.store, arguments.epochs)
    except peract2_zarr.Peract2ZarrError as error:
        sys.exit(f"error: {error}")

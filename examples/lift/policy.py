"""A small policy, trained through `make_loader` and run through `PolicyAdapter`."""

from pathlib import Path

import torch
from torch.utils.data import default_collate

from examples.lift import camera
from examples.lift.execution import go_to, hold, succeeds
from examples.lift.scene import Scene
from peract2_zarr import PolicyAdapter, Recipe
from peract2_zarr.training import make_loader

_POINTS = 4
_UNITS = torch.tensor([0.1] * 3 + [0.3] * 6 + [0.5])  # Of a pose's position, rotation and gripper.
_MOST_CALLS = 10


class Policy(torch.nn.Module):
    """Finds a few points in the cloud by their colour, and moves the hands relative to those."""

    def __init__(self) -> None:
        super().__init__()
        self.attention = torch.nn.Linear(3, _POINTS, bias=False)
        self.head = torch.nn.Sequential(
            torch.nn.LazyLinear(256),
            torch.nn.GELU(),
            torch.nn.Linear(256, 256),
            torch.nn.GELU(),
            torch.nn.Linear(256, 2 * 10),
        )

    def forward(self, batch: dict[str, torch.Tensor]) -> torch.Tensor:
        """(rows, 1, hands, 10), like the batch's `action`."""
        colours = batch["rgb"][:, 0].flatten(2) / 255  # rows, 3, pixels
        cloud = batch["point_cloud"][:, 0].flatten(2)
        weights = (60 * self.attention.weight @ colours).softmax(dim=2)
        points = weights @ cloud.transpose(1, 2)  # rows, points, 3
        hands = batch["proprioception"][:, -1]
        offsets = points[:, None] - hands[:, :, None, :3]
        inputs = torch.cat([offsets.flatten(1) / 0.1, (hands / _UNITS).flatten(1)], dim=1)
        return self.head(inputs).reshape(-1, 1, 2, 10) * _UNITS


def train(store: Path, steps: int, seed: int) -> tuple[Policy, Recipe]:
    torch.manual_seed(seed)
    loader = make_loader(
        store,
        arrays=["rgb", "proprioception", "action"],
        point_clouds=True,
        rotation="6d",
        relative_actions=True,
        seed=seed,
        drop_last=True,
        cache_mb=200,
    )
    policy = Policy()
    policy(next(iter(loader)))
    optimiser = torch.optim.AdamW(policy.parameters(), lr=3e-3)
    epochs = max(steps // len(loader), 1)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 3e-3, epochs * len(loader))
    for _ in range(epochs):
        for batch in loader:
            loss = ((policy(batch) - batch["action"]) / _UNITS).abs().mean()
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            schedule.step()
    return policy.eval(), loader.recipe


@torch.no_grad()
def attempt(
    scene: Scene, placement: int, policy: Policy, adapter: PolicyAdapter, binary: bool
) -> bool:
    """One live episode. A `binary` robot reports whether its grippers are open, not their width."""
    scene.reset(placement)
    adapter.reset()
    for _ in range(_MOST_CALLS):
        rgb, depth = camera.render(scene)
        item = adapter.encode(
            poses=scene.poses(),
            gripper_open=scene.commanded_widths if binary else scene.widths(),
            rgb={camera.NAME: rgb},
            depth={camera.NAME: depth},
            **camera.calibration(scene),
        )
        (target,) = adapter.decode(policy(default_collate([item])))
        if binary:
            target[:, 7] = adapter.is_open(target)
        go_to(scene, target[:, :7], adapter.gripper_readings(target))
        hold(scene, scene.commanded_widths, 3)
        if scene.is_lifted():
            break
    return succeeds(scene)

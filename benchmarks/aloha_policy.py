"""Train a small policy on ALOHA's cube transfers with no robot file, and run it in gym-aloha.

The policy sees the step and where the cube lay at first. Between it and the simulator there is
nothing but the adapter's `encode` and `decode`.
"""

from pathlib import Path

import numpy as np
import torch

import peract2_zarr
from benchmarks.aloha import EPISODE_STEPS, CubeTransfer
from peract2_zarr.schema import Array
from peract2_zarr.training import Loader, make_loader

_HORIZON = 10
_EPOCHS = 150
_PLACEMENTS = ((0.0, 0.4), (0.2, 0.6))  # The corners between which gym-aloha puts the cube.


class Policy(torch.nn.Module):
    """For each step, a chunk of commands that is linear in the cube's position."""

    def __init__(self) -> None:
        super().__init__()
        self.by_step = torch.nn.Parameter(torch.zeros(EPISODE_STEPS, 3, _HORIZON, 14))

    def forward(self, step: torch.Tensor, cube: torch.Tensor) -> torch.Tensor:
        inputs = torch.cat([torch.ones_like(cube[:, :1]), cube], dim=1)
        return torch.einsum("bi,bihc->bhc", inputs, self.by_step[step])


def _loader(task: CubeTransfer, recordings: Path, path: Path) -> Loader:
    peract2_zarr.convert(recordings, path, preset="dense", overwrite=True, progress=False)
    store = peract2_zarr.open_store(path)
    cubes = [task.cubes[Path(episode.path).name][:2] for episode in store.episodes]
    peract2_zarr.annotate(
        path, "cube", np.array(cubes, np.float32)[store.read("episode_id")], progress=False
    )
    peract2_zarr.annotate(path, "step", store.read("frame_id").astype(np.int64), progress=False)
    return make_loader(
        path,
        batch_size=len(store),
        action_horizon=_HORIZON,
        arrays=["state", "command", "cube", "step"],
        normalise="standard",
        normalise_arrays=["state", "action", "cube"],
    )


def _trained(loader: Loader) -> Policy:
    policy = Policy()
    optimiser = torch.optim.Adam(policy.parameters(), lr=0.1)
    # At a constant rate it never settles, and rounding decides which grasps succeed.
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, _EPOCHS)
    for _ in range(_EPOCHS):
        for batch in loader:
            optimiser.zero_grad()
            (policy(batch["step"], batch["cube"]) - batch["action"]).square().sum().backward()
            optimiser.step()
        schedule.step()
    return policy


def successes(task: CubeTransfer, recordings: Path, path: Path, trials: int) -> int:
    """On placements that no recording has."""
    loader = _loader(task, recordings, path)
    policy = _trained(loader)
    adapter = peract2_zarr.PolicyAdapter(loader.recipe)

    def succeeds(cube: Array) -> bool:
        def act(step: int, state: Array) -> Array:
            item = adapter.encode(state=state, cube=cube, step=step)
            return adapter.decode(policy(item["step"][None], item["cube"][None]))

        adapter.reset()
        return task.try_policy(act, [*cube, 0.05, 1, 0, 0, 0])

    return sum(map(succeeds, np.random.default_rng(0).uniform(*_PLACEMENTS, (trials, 2))))

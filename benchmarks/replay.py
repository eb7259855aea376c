"""Whether each preset's stored targets do the task, when nothing else is executed."""

from typing import Any, get_args

import peract2_zarr
from benchmarks.measure import Unavailable, need, remove
from benchmarks.workspace import Workspace
from peract2_zarr.settings import Preset

_DEMOS = 40
_TRIALS = 50


def _choices() -> dict[str, dict[str, Any]]:
    from examples.lift.execution import EARLIER_RULES

    presets: dict[str, dict[str, Any]] = {name: {"preset": name} for name in get_args(Preset)}
    return presets | {"default, version 1": {"keyframes": EARLIER_RULES}}


def replay(space: Workspace) -> None:
    need("mujoco")
    _lift(space)
    if space.aloha is None:
        raise Unavailable("gym-aloha's cube transfer needs recordings, given with --aloha")
    need("gym_aloha", "h5py", "torch")
    _cube_transfer(space)


def _lift(space: Workspace) -> None:
    from examples.lift import execution
    from examples.lift.demonstrations import Gripper, Style, demonstrate, write_store
    from examples.lift.scene import Scene

    scene, path = Scene(), space.folder / "replay.zarr"
    placements = range(min(_DEMOS, space.episodes))
    for style in get_args(Style):
        for gripper in get_args(Gripper):
            recorded = [demonstrate(scene, placement, style, gripper) for placement in placements]
            kept = [demonstration for demonstration in recorded if demonstration.succeeded]
            print(f"  {len(kept)} {style} lifts with a {gripper} gripper")
            for name, settings in _choices().items():
                write_store(scene, kept, path, with_frames=False, **settings)
                successes = execution.replay(scene, path, [demo.placement for demo in kept])
                rows = len(peract2_zarr.open_store(path)) / len(kept)
                print(
                    f"    {name:<20}{successes:>4} succeed, with {rows:.1f} rows each", flush=True
                )


def _cube_transfer(space: Workspace) -> None:
    from benchmarks.aloha import CubeTransfer
    from benchmarks.aloha_policy import successes

    assert space.aloha is not None
    task = CubeTransfer(space.aloha)
    print(f"  {len(task.episodes)} cube transfers, gripping while moving and after moving")
    for name, settings in _choices().items():
        path = task.write_store(space.folder / "replay.zarr", **settings)
        during, after = (task.replay(path, at_once) for at_once in (True, False))
        rows = [len(episode.rows) for episode in peract2_zarr.open_store(path).episodes]
        print(
            f"    {name:<20}{during:>4} and {after} succeed, with {min(rows)} to {max(rows)} rows"
        )
    remove(space.out)  # It gets arrays of its own, so no conversion would replace it.
    count = successes(task, space.aloha, space.out, _TRIALS)
    remove(space.out)
    print(
        f"  A policy trained on them with no robot file succeeds on {count} of {_TRIALS} placements"
    )

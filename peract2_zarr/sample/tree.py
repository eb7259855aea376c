"""Write the synthetic demonstrations as PerAct2's generator would."""

import io
import os
import pickle
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from peract2_zarr.geometry import pose_to_matrix
from peract2_zarr.messages.errors import UsageError
from peract2_zarr.messages.progress import progress_bar
from peract2_zarr.sample import scene
from peract2_zarr.sample.render import render
from peract2_zarr.schema import RLBENCH_FPS, Array
from peract2_zarr.sources.png import encode_png
from peract2_zarr.sources.rlbench.depth import metres_to_pixels
from peract2_zarr.sources.rlbench.recording import RECORDING
from peract2_zarr.store.publishing import publishing
from peract2_zarr.store.publishing.kinds import Kind
from peract2_zarr.store.publishing.paths import is_taken, output_path
from peract2_zarr.workers.pool import local_workers


class Recorded:
    """Pickles as an instance of the RLBench class with its subclass's name."""

    module = "rlbench.backend.observation"

    def __init__(self, **fields: Any) -> None:
        vars(self).update(fields)


class Demo(Recorded):
    module = "rlbench.demo"


class BimanualObservation(Recorded):
    pass


class UnimanualObservationData(Recorded):
    pass


class _Pickler(pickle._Pickler):
    """The pickler in Python: the one in C insists on importing every class that it names."""

    def save_global(self, obj: Any, name: Any = None) -> None:
        pickler: Any = self
        if isinstance(obj, type) and issubclass(obj, Recorded):
            pickler.save(obj.module)
            pickler.save(obj.__name__)
            pickler.write(pickle.STACK_GLOBAL)
            pickler.memoize(obj)
        else:
            super().save_global(obj, name)  # type: ignore[misc]


def dumps(value: Any) -> bytes:
    stream = io.BytesIO()
    _Pickler(stream, protocol=4).dump(value)
    return stream.getvalue()


_MARKER = ".peract2-zarr-sample"


@dataclass(frozen=True)
class _Job:
    folder: Path
    task: str
    variation: int
    size: int
    seed: tuple[int, ...]


def make_sample(
    out: str | os.PathLike[str],
    *,
    episodes: int = 3,
    splits: Sequence[str] = (),
    size: int = 256,
    seed: int = 0,
    progress: bool = True,
) -> Path:
    """Write a small synthetic source with two tasks. A sample that is already there stays.

    Args:
        out: A new folder.
        episodes: How many episodes each of the two tasks gets.
        splits: Write a tree for each of these names, such as train and val.
        size: The side of the frames in pixels.
        seed: Decides where the objects lie.
        progress: Show a progress bar on stderr.

    Returns:
        The folder, which `convert` takes as a source.
    """
    if episodes < 1 or not 8 <= size <= 2048 or seed < 0:
        raise UsageError("A sample needs 1 episode or more, a size from 8 to 2048 and a seed >= 0.")
    if not all(name.isidentifier() for name in splits) or len(set(splits)) < len(splits):
        raise UsageError(f"The splits are {list(splits)}, but have to be different plain names.")
    path = output_path(out)
    made_with = f"episodes={episodes} splits={list(splits)} size={size} seed={seed}\n"
    if (path / _MARKER).is_file() and (path / _MARKER).read_text() == made_with:
        return path
    if is_taken(path):
        raise UsageError(f"{path} already exists. Choose a new folder, or delete it first.")
    with publishing([path], Kind("a sample", lambda taken: [taken.name])) as (staging,):
        tree = staging.new
        jobs = []
        for split_number, split in enumerate(splits or [""]):
            for task_number, task in enumerate(scene.OBJECTS):
                for number in range(episodes):
                    jobs.append(
                        _Job(
                            tree / split / task / f"all_variations/episodes/episode{number}",
                            task,
                            number % len(scene.COLOURS),
                            size,
                            (seed, split_number, task_number, number),
                        )
                    )
        with (
            local_workers(None, len(jobs)) as workers,
            progress_bar(len(jobs), path.name, "episode", progress) as bar,
        ):
            for _ in workers.map(_write_episode, jobs):
                bar.update()
        (tree / _MARKER).write_text(made_with)
    return path


def _write_episode(job: _Job) -> None:
    steps = scene.demonstrate(job.task, np.random.default_rng(job.seed))
    colour = list(scene.COLOURS)[job.variation]
    thing = scene.OBJECTS[job.task][0]
    joints = np.array([scene.joint_angles(step) for step in steps])
    velocities = np.diff(joints, axis=0, prepend=joints[:1]) / (1 / RLBENCH_FPS)
    observations = []
    grasp = scene.OBJECTS[job.task][1][0] / 2
    for at, step in enumerate(steps):
        misc = _film(job, step, at, colour) | {"variation_index": job.variation}
        arms = {}
        for hand, side in enumerate(("left", "right")):
            arms[side] = _arm(step, hand, joints[at, hand], velocities[at, hand], grasp)
            if step.waypoints is not None:
                misc[f"{side}_demo_waypoint"] = pose_to_matrix(step.waypoints[hand])
        state = (step.object_to_world[:3, 3].copy(),)
        observations.append(
            BimanualObservation(perception_data={}, task_low_dim_state=state, misc=misc, **arms)
        )
    files = {
        RECORDING: Demo(_observations=observations, random_seed=None, variation_number=0),
        "variation_number.pkl": job.variation,
        "variation_descriptions.pkl": [
            f"lift the {colour} {thing}",
            f"pick up the {colour} {thing} with both hands",
        ],
    }
    for name, content in files.items():
        (job.folder / name).write_bytes(dumps(content))


def _film(job: _Job, step: scene.Step, at: int, colour: str) -> dict[str, Any]:
    """Write one step's frames, and return its calibration."""
    boxes = scene.boxes(step, job.task, colour)
    misc = dict[str, Any]()
    for name, camera in scene.cameras(step, job.size).items():
        rgb, depth, handles = render(boxes, camera, job.size)
        frames = {
            "rgb": rgb,
            "depth": metres_to_pixels(depth, camera.near, camera.far),
            "mask": handles.astype("<u4")[..., None].view(np.uint8)[..., :3],
        }
        for kind, pixels in frames.items():
            (job.folder / f"{name}_{kind}").mkdir(parents=True, exist_ok=True)
            (job.folder / f"{name}_{kind}/{kind}_{at:04d}.png").write_bytes(encode_png(pixels))
        misc[f"{name}_camera_extrinsics"] = camera.camera_to_world
        misc[f"{name}_camera_intrinsics"] = camera.intrinsics
        misc[f"{name}_camera_near"] = camera.near
        misc[f"{name}_camera_far"] = camera.far
    return misc


def _arm(step: scene.Step, hand: int, joints: Array, velocities: Array, grasp: float) -> Recorded:
    return UnimanualObservationData(
        joint_velocities=velocities.copy(),
        joint_positions=joints.copy(),
        joint_forces=None,
        gripper_open=float(step.is_open),
        gripper_pose=step.poses[hand].copy(),
        gripper_matrix=pose_to_matrix(step.poses[hand]),
        gripper_joint_positions=np.full(2, 0.044 if step.is_open else grasp),
        gripper_touch_forces=None,
        ignore_collisions=np.array(float(not step.is_open)),
    )

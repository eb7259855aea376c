"""Small recordings in RLBench's classes and layout, made without the package's own code."""

import contextlib
import functools
import io
import pickle
import sys
import types

import numpy as np
import pytest
from PIL import Image

CAMERAS = ("front", "wrist_left", "wrist_right")
TASKS = ("bimanual_lift_ball", "bimanual_pick_plate")
NEAR, FAR = 0.01, 4.5
MODULES = {
    name: types.ModuleType(name)
    for name in ("rlbench", "rlbench.demo", "rlbench.backend", "rlbench.backend.observation")
}


def _rlbench_class(module, name):
    cls = type(name, (), {"__module__": module, "__init__": lambda self, **k: vars(self).update(k)})
    setattr(MODULES[module], name, cls)
    return cls


Demo = _rlbench_class("rlbench.demo", "Demo")
Observation = _rlbench_class("rlbench.backend.observation", "Observation")
Bimanual = _rlbench_class("rlbench.backend.observation", "BimanualObservation")
Arm = _rlbench_class("rlbench.backend.observation", "UnimanualObservationData")


@contextlib.contextmanager
def _rlbench_installed():
    """Not `mock.patch.dict`, which empties `sys.modules` for a moment under other threads."""
    with pytest.MonkeyPatch.context() as patch:
        for name, module in MODULES.items():
            patch.setitem(sys.modules, name, module)
        yield


def dumps(value, protocol=4):
    with _rlbench_installed():
        return pickle.dumps(value, protocol)


def load_demo(folder):
    with _rlbench_installed():
        return pickle.loads((folder / "low_dim_obs.pkl").read_bytes())


def change_demo(folder, change=lambda demo: None, protocol=4):
    """Rewrite an episode's recording. `change` edits the demo, or returns what replaces it."""
    demo = load_demo(folder)
    replacement = change(demo)
    (folder / "low_dim_obs.pkl").write_bytes(
        dumps(demo if replacement is None else replacement, protocol)
    )


def each_step(source, change):
    """`change` edits each observation of every recording, or returns what replaces it."""

    def whole(demo):
        demo._observations = [change(step) or step for step in demo._observations]

    for path in source.rglob("low_dim_obs.pkl"):
        change_demo(path.parent, whole)


def make_demo(seed=0, steps=12, hands=2, cameras=CAMERAS, size=(8, 8), variation=0, mounted=True):
    """Hands move 3 cm a step, rest at step 4, close at step 7, and rest again at the end.

    Unless `mounted`, the wrist cameras do not follow their hands.
    """
    random = np.random.default_rng(seed)
    start, heading = random.uniform(0.2, 0.9, (2, hands, 3))
    heading *= 0.03 / np.linalg.norm(heading, axis=1, keepdims=True)
    observations = []
    for step in range(steps):
        arms = [
            {
                "gripper_pose": np.array(
                    [*start[h] + step * heading[h], 0, np.sin(a), 0, np.cos(a)]
                ),
                "gripper_open": float(step < 7),
                "joint_positions": random.normal(size=7),
                "joint_velocities": np.full(7, 0.0 if step in (0, 4, steps - 1) else 0.5),
                "ignore_collisions": np.array(float(step > 5)),
            }
            for h in range(hands)
            for a in [0.02 * step + h]
        ]
        misc = {"variation_index": variation}
        for at, camera in enumerate(cameras):
            pose = np.eye(4)
            pose[:3, 3] = at, step / 10, -1
            if mounted and camera.startswith("wrist"):
                hand = (hands - 1) * camera.endswith("right")
                turn = 2 * (0.02 * step + hand)
                pose[0:3:2, 0:3:2] = [np.cos(turn), np.sin(turn)], [-np.sin(turn), np.cos(turn)]
                pose[:3, 3] = arms[hand]["gripper_pose"][:3] - 0.1 * pose[:3, 2]
            matrix = np.array([[-9.0 - at, 0, size[1] / 2], [0, -9.0 - at, size[0] / 2], [0, 0, 1]])
            values = {"extrinsics": pose, "intrinsics": matrix, "near": NEAR, "far": FAR}
            misc |= {f"{camera}_camera_{key}": value for key, value in values.items()}
        if hands == 1:
            observations.append(Observation(misc=misc, **arms[0]))
        else:
            left, right = (Arm(**arm) for arm in arms)
            observations.append(Bimanual(left=left, right=right, misc=misc, perception_data={}))
    return Demo(_observations=observations, variation_number=0)


def pixels(seed, camera, kind, step, size=(8, 8)):
    random = np.random.default_rng([seed, step, *f"{camera}{kind}".encode()])
    return random.integers(0, 256, (*size, 3), np.uint8)


@functools.lru_cache(5000)
def _png(*which):
    Image.fromarray(pixels(*which)).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def unit_depth(frame):
    return (frame.astype(np.int64) * [65536, 256, 1]).sum(axis=-1) / (2**24 - 1)


def make_episode(folder, seed=0, *, kinds=("rgb", "depth"), variation=0, extras=True, **options):
    folder.mkdir(parents=True)
    demo = make_demo(seed, variation=variation, **options)
    (folder / "low_dim_obs.pkl").write_bytes(dumps(demo))
    if extras:
        (folder / "variation_number.pkl").write_bytes(dumps(variation))
        texts = [f"do it {variation}", f"please do it {variation}"]
        (folder / "variation_descriptions.pkl").write_bytes(dumps(texts))
    for camera in options.get("cameras", CAMERAS):
        for kind in kinds:
            (folder / f"{camera}_{kind}").mkdir()
            for step in range(len(demo._observations)):
                data = _png(seed, camera, kind, step, tuple(options.get("size", (8, 8))))
                with open(f"{folder}/{camera}_{kind}/{kind}_{step:04d}.png", "wb") as file:
                    file.write(data)
    return folder


def episode_folder(root, number=0, task=TASKS[0]):
    return root / task / "all_variations" / "episodes" / f"episode{number}"


def make_tree(root, tasks=TASKS, episodes=3, seed=0, **options):
    """Episode `n` of task `t` has the seed `seed + 100 t + n` and the variation `n % 2`."""
    for at, task in enumerate(tasks):
        for number in range(episodes):
            folder = episode_folder(root, number, task)
            make_episode(folder, seed + 100 * at + number, variation=number % 2, **options)
    return root


def live_episode(number, steps=4, size=4):
    """Arguments of `add_arrays`. Every pose and pixel tells the episode's number and the step."""
    poses = np.zeros((steps, 1, 7))
    poses[:, 0, 0], poses[:, 0, 1], poses[..., 6] = np.arange(steps) * 0.4, number, 1
    shades = (number * steps + np.arange(steps)).astype(np.uint8)
    return {
        "poses": poses,
        "gripper_open": np.ones((steps, 1)),
        "extrinsics": {"top": np.eye(4)},
        "intrinsics": {"top": [[6, 0, size / 2], [0, 6, size / 2], [0, 0, 1]]},
        "rgb": {"top": np.broadcast_to(shades[:, None, None, None], (steps, size, size, 3))},
        "instructions": [f"do {number}"],
        "origin": f"take{number}",
    }


def wandering(seed, steps=30, hands=2, filmed=True):
    """Arguments of `add_arrays` in which every number varies, and no quaternion flips."""
    random = np.random.default_rng(seed)

    def waves(*shape):
        times = np.linspace(0, 6, steps).reshape(-1, *[1] * len(shape))
        return np.sin(times * random.uniform(0.8, 1.2, shape) + random.uniform(0, 6, shape))

    quats = [0, 1, 0, 0] + 0.5 * waves(hands, 4)
    quats /= np.linalg.norm(quats, axis=-1, keepdims=True)
    episode = {
        "poses": np.concatenate([[0, 0, 1] + 0.3 * waves(hands, 3), quats], axis=-1),
        "gripper_open": 0.5 + 0.5 * waves(hands),
        "joint_positions": waves(hands, 7),
    }
    if filmed:
        episode["rgb"] = {"top": random.integers(0, 256, (steps, 8, 8, 3), np.uint8)}
        episode["depth"] = {"top": random.uniform(0.5, 2, (steps, 8, 8))}
        episode["extrinsics"] = {"top": np.eye(4)}
        episode["intrinsics"] = {"top": [[10, 0, 4], [0, 10, 4], [0, 0, 1]]}
    return episode

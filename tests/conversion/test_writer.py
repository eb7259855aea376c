import numpy as np
import pytest

from peract2_zarr import DataError, StoreWriter, UsageError, open_store, validate
from tests.factories import CAMERAS, TASKS, make_demo, pixels, unit_depth
from tests.stores import arrays, assert_same


class LiveDemo:
    """Like RLBench's, a sequence of observations that hold their frames."""

    def __init__(self, seed):
        self.steps = make_demo(seed, variation=seed % 2)._observations
        for at, step in enumerate(self.steps):
            for camera in CAMERAS:
                step.perception_data[f"{camera}_rgb"] = pixels(seed, camera, "rgb", at)
                step.perception_data[f"{camera}_depth"] = unit_depth(
                    pixels(seed, camera, "depth", at)
                )

    def __len__(self):
        return len(self.steps)

    def __getitem__(self, index):
        return self.steps[index]


def robot(steps=5):
    poses = np.zeros((steps, 1, 7))
    poses[:, 0, 0], poses[..., 6] = np.arange(steps) / 10, 1
    return {
        "poses": poses,
        "gripper_open": np.ones((steps, 1)),
        "extrinsics": {"top": np.eye(4)},
        "intrinsics": {"top": [[50, 0, 3], [0, 50, 2], [0, 0, 1]]},
        "rgb": {"top": np.arange(steps, dtype=np.uint8).repeat(72).reshape(steps, 4, 6, 3)},
        "depth": {"top": np.full((steps, 4, 6), 0.5)},
    }


@pytest.mark.parametrize("compact", [False, True])
def test_live_demos_give_what_their_files_give_across_append_and_resume(clean, out, compact):
    with StoreWriter(out, compact=compact, embedded_depth="unit") as writer:
        assert [writer.add_demo(LiveDemo(seed), TASKS[0]) for seed in range(3)] == [3, 3, 3]
        assert not out.exists()
    with pytest.raises(UsageError, match="already exists"):
        StoreWriter(out)
    with pytest.raises(KeyboardInterrupt), StoreWriter(out, append=True, compact=compact) as writer:
        writer.add_demo(LiveDemo(100), TASKS[1], instructions="lift it")
        raise KeyboardInterrupt
    assert len(open_store(out)) == 9
    with pytest.raises(UsageError, match="resume=True"):
        StoreWriter(out, append=True, compact=compact)
    with pytest.raises(UsageError, match="history: 3 before, 2 now"):
        StoreWriter(out, append=True, resume=True, compact=compact, history=2)
    with StoreWriter(out, append=True, resume=True, compact=compact) as writer:
        assert writer.episodes == 4
        for seed in (101, 102):
            writer.add_demo(LiveDemo(seed), TASKS[1])
    assert_same(out, clean.store)
    assert open_store(out).instructions(9) == ("lift it",)
    assert validate(out, deep=True).ok


def test_plain_arrays_and_a_refused_episode(out):
    with StoreWriter(out, joints=False) as writer:
        with pytest.raises(DataError, match=r"episode 0 \(never\).*one step"):
            writer.add_arrays("never", **robot(1))
        writer.add_arrays("wipe", 2, keyframes=[0, 3, 4], origin="monday", **robot())
        with pytest.raises(
            UsageError, match=r"gripper_open has the shape \(5,\), but has to be \(5, 1\)"
        ):
            writer.add_arrays("wipe", **robot() | {"gripper_open": np.ones(5)})
        with pytest.raises(DataError, match="not an array of numbers"):
            writer.add_arrays("never", **robot() | {"depth": {"top": np.full((5, 4, 6), "far")}})
        writer.add_arrays("fold", **robot())
    with pytest.raises(UsageError, match="closed"):
        writer.add_arrays("wipe", **robot())
    store, values = open_store(out), arrays(out)
    assert (store.tasks, store.cameras, store.episodes[0].origin) == (
        ("wipe", "fold"),
        ("top",),
        "monday",
    )
    assert values["rgb"].shape[1:] == (1, 3, 4, 6)
    assert values["rgb"][:2, 0, 0, 0, 0].tolist() == [0, 3]
    assert (values["depth"] == 0.5).all()
    assert validate(out, deep=True).ok

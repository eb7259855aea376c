"""LeRobot's own tools for editing a dataset, on our exports."""

import numpy as np
import pytest

from tests.export.test_lerobot_reader import exported  # noqa: F401

pytestmark = [pytest.mark.lerobot, pytest.mark.filterwarnings("ignore")]


@pytest.mark.parametrize(
    "options",
    [{"calibration": True}, {"frames": "lossless", "depth": True, "calibration": True}],
    ids=["video", "lossless"],
)
def test_delete_split_merge_and_recompute_stats(exported, sample, tmp_path, caplog, options):  # noqa: F811
    from lerobot.datasets import dataset_tools as tools

    dataset = exported(sample.store, **options)
    key, last = "extrinsics.wrist_left", dataset[len(dataset) - 1]
    fewer = tools.delete_episodes(dataset, [0], tmp_path / "fewer", "local/fewer")
    sides = tools.split_dataset(dataset, {"a": [0, 1], "b": [2, 3]}, tmp_path / "sides")
    joined = tools.merge_datasets([sides["a"], sides["b"]], "local/joined", tmp_path / "joined")
    assert [d.num_episodes for d in (fewer, sides["b"], joined)] == [3, 2, 4]
    for edited in (fewer, joined):
        row = edited.hf_dataset[len(edited) - 1]
        for name in (key, "action"):
            np.testing.assert_array_equal(row[name], last[name])
    before = np.array(dataset.meta.stats["action"]["mean"])
    tools.recompute_stats(dataset)
    np.testing.assert_allclose(dataset.meta.stats["action"]["mean"], before, atol=1e-5)
    caplog.clear()  # The tools log their own progress as warnings.

import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from peract2_zarr import inspect_keyframes
from tests.conftest import ROOT
from tests.factories import episode_folder, make_episode
from tests.stores import arrays


def test_the_keyframes_are_those_that_convert_stores(clean, cli):
    found = json.loads(cli("keyframes", clean.source, "--json", "--compare", "dense").out)
    steps = [key["step"] for episode in found["episodes"] for key in episode["keyframes"][:-1]]
    assert steps == arrays(clean.store)["frame_id"].tolist()
    key = found["episodes"][0]["keyframes"][2]
    assert (key["reasons"], key["gripper_open"]) == (["gripper"], [0, 0])
    assert key["distance"] == pytest.approx([0.09] * 2)
    assert key["rotation"] == pytest.approx([np.degrees(0.12)] * 2)
    assert (found["total"]["rows"], found["total"]["compared"]["rows"], found["unusual"]) == (
        18,
        66,
        [],
    )
    lines = [
        line.split()
        for line in cli("keyframes", clean.source, "--compare", "dense").out.splitlines()
    ]
    assert ["7", "gripper", "stride", "0.090", "6.9", "closed", "0.090", "6.9", "closed"] in lines
    assert ["8", "stride"] in lines


def test_unusual_and_bad_episodes_are_listed(source, cli):
    make_episode(episode_folder(source, 3), steps=6, kinds=())
    make_episode(episode_folder(source, 4), steps=70, kinds=())
    make_episode(episode_folder(source, 5), steps=1, kinds=())
    assert cli("keyframes", source).status == 1
    summary = inspect_keyframes(source, on_error="skip").summary()
    assert "episode3: grippers go open / open, where open-closed / open-closed is usual" in summary
    assert "episode4: 10 keyframes, where 4 are usual" in summary
    assert "episode5: the episode has one step" in summary


def test_plots_have_a_contact_sheet_only_where_there_are_frames(source, tmp_path):
    make_episode(tmp_path / "raw/$x^/all_variations/episodes/episode0", kinds=(), hands=1)
    shutil.rmtree(episode_folder(source, 0) / "front_rgb")
    inspect_keyframes(
        [episode_folder(source, 0), source / "$x^"], plot=tmp_path / "plots", compare="3dfa"
    )
    heights = []
    for path in sorted((tmp_path / "plots").iterdir()):
        with Image.open(path) as picture:
            assert np.asarray(picture.convert("L")).std() > 10
            heights.append(picture.height)
    assert heights[1] > 2 * heights[0]


@pytest.mark.parametrize(
    ("script", "kind", "text"), [("keyframes", "source", "4  rest"), ("zarr", "store", "18 rows")]
)
def test_the_thin_scripts(clean, script, kind, text):
    command = [sys.executable, ROOT / f"scripts/inspect_{script}.py", getattr(clean, kind)]
    assert text in subprocess.run(command, check=True, capture_output=True, text=True).stdout

"""Faults that are planted in recordings: the audit names each, with its steps, and no other."""

import numpy as np
import pytest

from peract2_zarr import StoreWriter, audit, export, open_store
from tests.stores import convert

REAL = ["robots/g1", "robots/cloth", "robots/so101_v3", "robots/aloha_states"]
REAL += [f"public/{name}/{name}" for name in ("agibot", "aloha_human", "gr1_valid", "reachy2")]
REAL += ["public/so101_degrees/so101_degrees", "public/g1_dex1/g1_dex1"]


def made_up(seed, steps=240):
    """Six joints in degrees that follow their command two steps late, and a force."""
    random = np.random.default_rng(seed)
    times = np.arange(steps)[:, None]
    command = 40 + 30 * np.sin(times / random.uniform(15, 30, 6) + random.uniform(0, 6, 6))
    state = command[np.maximum(times[:, 0] - 2, 0)] + random.normal(0, 0.02, command.shape)
    frames = np.full((steps, 24, 100, 3), 90, np.uint8)
    for step, place in enumerate(state[:, :2].astype(int)):
        frames[step, :10, place[0] : place[0] + 20] = frames[step, 14:, place[1] : place[1] + 9] = (
            230
        )
    signals = {"timestamp": times[:, 0] / 30, "force": random.normal(0, 1, (steps, 3))}
    return {"state": state, "command": command, "signals": signals, "rgb": {"top": frames}}


def episodes_of(store):
    found = []
    for at in range(len(store.episodes)):
        arrays = store.episode(at)
        signals = {"timestamp": arrays["timestamp"]} if "timestamp" in arrays else {}
        rgb = {c: arrays["rgb"][:, n].transpose(0, 2, 3, 1) for n, c in enumerate(store.cameras)}
        found.append(
            {n: arrays[n] for n in ("state", "command")} | {"signals": signals, "rgb": rgb}
        )
    return found


@pytest.fixture(scope="module", params=["made up", *REAL])
def sound(request, tmp_path_factory):
    if request.param == "made up":
        return [made_up(seed) | {"rgb": None} for seed in range(4)]
    out = tmp_path_factory.mktemp("sound") / "s.zarr"
    convert(
        request.getfixturevalue("shared") / "data" / request.param,
        out,
        preset="dense",
        images="none",
    )
    return episodes_of(open_store(out))


def written(path, episodes):
    with StoreWriter(path, preset="dense", fps=30) as writer:
        for arrays in episodes:
            writer.add_arrays("task", **arrays)
    return path


def faults(source):
    return [(own.episode[-1], own.kind) for own in audit(source, workers=1).faults]


def busiest(episode, length):
    """The first step of the stretch in which the command moves most."""
    command = episode["command"]
    shares = command / (np.ptp(command, axis=0) + 1e-9)
    travel = np.sort(np.abs(shares[length:] - shares[:-length]), axis=1)[:, -4:].sum(axis=1)
    return 20 + int(travel[20:-20].argmax())


def smooth_spread(values):
    """0 for a column that leaps by itself, as a quaternion's does."""
    return values.std(axis=0) * (
        np.abs(np.diff(values, axis=0)).max(axis=0) < np.ptp(values, axis=0) / 3
    )


def widest(episode):
    """A column of the state that is like one of the command."""
    state, command = episode["state"], episode["command"]
    errors = np.abs(state[:, :, None] - command[:, None]).mean(axis=0).min(axis=1)
    return int(np.argmax(smooth_spread(state) * (errors < 0.3 * state.std(axis=0))))


def test_sound_episodes_have_no_fault(sound, out):
    assert faults(written(out, sound)) == []


@pytest.mark.parametrize(
    "fault",
    [
        "frozen",
        "frozen to the end",
        "state glitch",
        "command glitch",
        "zero state",
        "zero commands",
        "dead",
        "missing",
    ],
)
def test_a_fault_in_the_numbers(sound, out, fault):
    episode = sound[0] | {name: sound[0][name].copy() for name in ("state", "command")}
    state, command = episode["state"], episode["command"]
    at, column = busiest(episode, 30), widest(episode)
    kind, first, last = "state_frozen", at, at + 29
    if fault == "frozen":
        state[at : at + 30] = state[at]
    elif fault == "frozen to the end":
        state[at:], last = state[at], len(state) - 1
    elif fault == "state glitch":
        state[at, column] += 0.8 * np.ptp(state[:, column])
        kind, last = "glitch", at
    elif fault == "command glitch":
        command[at, smooth_spread(command).argmax()] -= 1.5 * np.ptp(command, axis=0).max()
        kind, last = "glitch", at
    elif fault == "zero state":
        state[at], kind, last = 0, "zero_row", at
    elif fault == "zero commands":
        command[at : at + 8], kind, last = 0, "zero_row", at + 7
    elif fault == "dead":
        state[:, column] = state[0, column]
        kind, first, last = "dead_sensor", 0, len(state) - 1
    else:
        kept = np.delete(np.arange(len(state)), range(at, at + 6))
        episode |= {"state": state[kept], "command": command[kept]}
        episode["signals"] = {name: own[kept] for name, own in episode["signals"].items()}
        kind, first, last = "missing_steps", at - 1, at
    if fault == "missing" and not episode["signals"]:
        assert faults(written(out, [episode, *sound[1:]])) == []  # Nothing recorded the time.
        return
    (finding,) = audit(written(out, [episode, *sound[1:]]), workers=1).faults
    assert (finding.episode, finding.kind) == ("task/episode0", kind)
    assert finding.columns and finding.columns[0] in finding.message
    assert finding.steps[0][0] <= first <= last <= finding.steps[-1][1]
    if "frozen" not in fault:  # A joint may have stood still before the others froze.
        assert finding.steps == ((first, last),)


def test_a_dead_force_sensor_a_late_arm_and_a_pause(out):
    episodes = [made_up(seed) | {"rgb": None} for seed in range(6)]
    episodes[0]["signals"]["force"][:, 1] = 0.25
    late = np.maximum(np.arange(240) - 9, 0)
    episodes[1]["state"][:, :3] = episodes[1]["state"][late, :3]
    waits = np.concatenate([np.arange(100), np.full(120, 100), np.arange(100, 120)])
    episodes[2] |= {name: episodes[2][name][waits] for name in ("state", "command")}
    for episode in episodes:
        episode["command"][:, 5] = episode["state"][:, 5] = 7
    report = audit(written(out, episodes), workers=1)
    dead, lag, pause = report.findings
    assert (dead.kind, dead.columns) == ("dead_sensor", ("force[1]",))
    assert (lag.kind, lag.severity, lag.columns) == (
        "lag",
        "unusual",
        ("state[0]", "state[1]", "state[2]"),
    )
    assert lag.values == {"value": 11, "usual": 2}
    assert (pause.kind, pause.episode) == ("pause", "task/episode2")
    np.testing.assert_allclose(pause.steps, [[100, 220]], atol=2)
    overview = report.overview
    assert overview["hours"] == pytest.approx(6 * 240 / 30 / 3600) and overview["fps"] == [30]
    assert overview["lag_steps"] == 2 and overview["idle_share"] == pytest.approx(1 / 12, abs=0.01)
    assert overview["constant_columns"] == ["state[5]", "command[5]"]
    assert str(report).startswith("6 episodes, 1,440 steps, 0.8 minutes, 30 steps a second.")


@pytest.fixture(scope="module", params=["made up", "g1", "cloth", "aloha"])
def filmed(request, tmp_path_factory):
    if request.param == "made up":
        return [made_up(seed) for seed in range(2)]
    out = tmp_path_factory.mktemp("filmed") / "s.zarr"
    options = {"g1": {"episodes": [10, 28], "size": (120, 160)}, "cloth": {"episodes": [1, 2]}}
    source = request.getfixturevalue("shared") / "data/robots" / request.param
    convert(source, out, preset="dense", **options.get(request.param, {}))
    return episodes_of(open_store(out))


@pytest.mark.parametrize("fault", ["stall", "stall to the end", "stall throughout", "black"])
@pytest.mark.parametrize("form", ["store", "video"])
def test_a_fault_of_a_camera(filmed, out, tmp_path, fault, form):
    camera = next(iter(filmed[0]["rgb"]))
    frames = filmed[0]["rgb"][camera].copy()
    first = busiest(filmed[0], 30) if fault in ("stall", "black") else int(0.6 * len(frames))
    first = 0 if fault == "stall throughout" else first
    last = first + 29 if fault in ("stall", "black") else len(frames) - 1
    frames[first : last + 1] = 0 if fault == "black" else frames[first]
    source = written(out, [filmed[0] | {"rgb": filmed[0]["rgb"] | {camera: frames}}, *filmed[1:]])
    if form == "video":
        source = export.export_lerobot(source, tmp_path / "video", workers=1)
    (finding,) = audit(source, workers=1).faults
    assert finding.kind == ("camera_black" if fault == "black" else "camera_frozen")
    assert finding.episode.endswith("0") and finding.cameras == (camera,)
    if (fault, form) != ("stall throughout", "video"):  # A codec refines the first picture.
        np.testing.assert_allclose(finding.steps, [[first, last]], atol=3)


def test_the_camera_of_an_arm_that_stands_is_not_frozen(out):
    episode = made_up(0)
    rests = np.minimum(np.arange(240), 100)
    for name in ("state", "command"):
        episode[name][:, :2] = episode[name][rests, :2]
    episode["rgb"] = {"cam0": episode["rgb"]["top"][rests]}
    assert faults(written(out, [episode])) == []


def test_the_real_recordings_own_faults(shared):
    data = shared / "data"
    report = audit(data / "robots/g1", workers=1)
    repeating = [own.episode[-2:] for own in report.findings if own.kind == "repeated_frames"]
    assert report.ok and repeating == ["10", "28", "29"]
    found = [
        (own.episode[-1], own.kind, own.cameras) for own in audit(data / "robots/cloth").faults
    ]
    assert found == [("0", "camera_black", ("cam0",)), ("0", "camera_frozen", ("cam1",))]
    (dead,) = audit(data / "public/realman/realman").faults
    assert (dead.kind, dead.columns) == ("dead_sensor", ("state[RightGripper.pos]",))

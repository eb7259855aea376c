"""A planar two-arm robot whose poses can be worked out by hand, recorded in each format."""

import io
import itertools
import json
from fractions import Fraction
from unittest import mock

import av
import h5py
import numpy as np
import pyarrow
import pyarrow.parquet as parquet
from PIL import Image

UPPER, LOWER, FPS, SIZE = 0.4, 0.3, 10, (32, 48)
NAMES = [f"{side}_{part}" for side in ("left", "right") for part in ("shoulder", "elbow", "grip")]
URDF = f"""<robot name="planar">
  <link name="base"/>
  <link name="upper"><visual><geometry><mesh filename="package://absent.dae"/></geometry></visual>
    <collision><geometry><mesh filename="absent.stl"/></geometry></collision></link>
  <link name="lower"/><link name="tool"/>
  <joint name="shoulder" type="revolute"><parent link="base"/><child link="upper"/>
    <axis xyz="0 0 1"/><limit lower="-2" upper="2" effort="1" velocity="1"/></joint>
  <joint name="elbow" type="revolute"><parent link="upper"/><child link="lower"/>
    <origin xyz="{UPPER} 0 0"/><axis xyz="0 0 1"/>
    <limit lower="-2" upper="2" effort="1" velocity="1"/></joint>
  <joint name="wrist" type="fixed"><parent link="lower"/><child link="tool"/>
    <origin xyz="{LOWER} 0 0"/></joint>
</robot>"""
ARMS = """
[left]
tip = "tool"
base = [0, 0.5, 0.1, 0, 0, 0, 1]
joints = ["shoulder", "elbow"]
columns = [0, 1]
gripper = { columns = [2], closed = 0, open = 80 }

[right]
tip = "tool"
base = [0, -0.5, 0.1, 0, 0, 1, 0]
joints = ["shoulder", "elbow"]
columns = [3, 4]
gripper = { columns = [5], closed = 0, open = 80 }
"""
HEADS = {
    "lerobot": 'state = "observation.state"\ncommand = "action"\n',
    "hdf5": 'state = "observations/qpos"\ncommand = "action"\nfps = 10\n',
}


def robot_file(folder, text):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "planar.urdf").write_text(URDF)
    (folder / "robot.toml").write_text(text)
    return folder / "robot.toml"


def usual_robot(folder, kind, more=""):
    return robot_file(folder, f'model = "planar.urdf"\n{HEADS[kind]}{more}{ARMS}')


def states(number):
    """(steps, 6) as measured. The right hand closes on something."""
    times = np.arange(30 + number)
    columns = [
        np.interp(times, [0, 12], [0.1 * number, 0.9]),
        np.interp(times, [0, 25], [0.3, -0.4]),
        np.full(len(times), 80),
        np.interp(times, [0, 12, 20, 28], [-0.2, 0.3, 0.3, 0.6]),
        np.full(len(times), 0.5),
        np.interp(times, [14, 17], [80, 40]),
    ]
    return np.column_stack(columns).astype(np.float32)


def commands(number):
    told = states(number) + np.float32([0.01, 0.01, 0, 0.01, 0.01, 0])
    told[:, 5] = np.interp(np.arange(len(told)), [13, 18], [80, 0])
    return told


def positions(values):
    """(steps, 2, 3) by the formula of a two-link arm. The right one faces the other way."""
    hands = []
    for first, sign in ((0, 1), (3, -1)):
        shoulder, elbow = values[:, first].astype(float), values[:, first + 1].astype(float)
        x = UPPER * np.cos(shoulder) + LOWER * np.cos(shoulder + elbow)
        y = UPPER * np.sin(shoulder) + LOWER * np.sin(shoulder + elbow)
        hands.append(np.column_stack([sign * x, sign * (y + 0.5), np.full(len(x), 0.1)]))
    return np.stack(hands, axis=1)


def frames(number, count=None):
    """Red tells the step, and blue the episode."""
    steps = np.arange(count or len(states(number)))
    colours = np.column_stack(
        [20 + 6 * steps, np.full(len(steps), 90), 0 * steps + 230 - 40 * number]
    )
    return np.broadcast_to(colours[:, None, None], (len(steps), *SIZE, 3)).astype(np.uint8)


def encoded(frame, form="JPEG", **options):
    Image.fromarray(frame).save(file := io.BytesIO(), form, **options)
    return file.getvalue()


def write_video(path, pictures, codec="libx264", **options):
    """With B-frames and long groups, as an encoder makes them by default."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w") as container:
        own = {"g": "7", "bf": "2", "crf": "8", "sc_threshold": "0"} if codec == "libx264" else {}
        stream = container.add_stream(codec, Fraction(FPS), own | options)
        context = stream.codec_context
        context.height, context.width, context.pix_fmt = *pictures[0].shape[:2], "yuv420p"
        for picture in pictures:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(picture, "rgb24")))
        container.mux(stream.encode())


def whole_video(path):
    with av.open(str(path)) as container:
        return np.array([frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)])


def _table(number, with_images):
    steps = np.arange(len(states(number)))
    columns = {
        "observation.state": list(states(number)),
        "action": list(commands(number)),
        "timestamp": steps / FPS,
        "frame_index": steps,
        "episode_index": 0 * steps + number,
    }
    if with_images:
        cells = [{"bytes": encoded(frame, "PNG"), "path": None} for frame in frames(number)]
        columns["observation.images.top"] = cells
    return pyarrow.table(columns)


def _write_table(path, table, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    parquet.write_table(table, path, **options)


def write_lerobot(root, version="2.1", episodes=3, with_images=False):
    key, texts = "observation.images.top", ["fold it", "plie-le à moitié"]
    vector = {"dtype": "float32", "shape": [6], "names": {"motors": NAMES}}
    picture = {"dtype": "image" if with_images else "video", "shape": [*SIZE, 3]}
    info = {
        "codebase_version": f"v{version}",
        "fps": FPS,
        "total_episodes": episodes,
        "splits": {"train": f"0:{episodes}"},
        "features": {"observation.state": vector, "action": vector, key: picture},
    }
    listed = [
        {"episode_index": n, "tasks": [texts[n % 2]], "length": len(states(n))}
        for n in range(episodes)
    ]
    (root / "meta").mkdir(parents=True)
    write = _write_shared_files if version == "3.0" else _write_own_files
    info |= write(root, listed, texts, None if with_images else key)
    (root / "meta/info.json").write_text(json.dumps(info))
    return root


def _write_own_files(root, listed, texts, video):
    tasks = [{"task_index": at, "task": text} for at, text in enumerate(texts)]
    for name, lines in (("episodes", listed), ("tasks", tasks)):
        (root / f"meta/{name}.jsonl").write_text("".join(json.dumps(n) + "\n" for n in lines))
    for number in range(len(listed)):
        name = f"episode_{number:06d}"
        _write_table(root / f"data/chunk-000/{name}.parquet", _table(number, not video))
        if video:
            write_video(root / f"videos/chunk-000/{video}/{name}.mp4", frames(number))
    return {
        "data_path": "data/chunk-{episode_chunk:03d}/episode_{episode_index:06d}.parquet",
        "video_path": "videos/chunk-{chunk_index:03d}/{video_key}/episode_{episode_index:06d}.mp4",
    }


def _write_shared_files(root, listed, texts, video):
    numbers, first = range(len(listed)), 0
    for entry in listed:
        entry |= {"data/chunk_index": 0, "data/file_index": 0}
        times = {"from_timestamp": first / FPS, "to_timestamp": (first + entry["length"]) / FPS}
        place = {"chunk_index": 0, "file_index": 0} | times
        entry |= {f"videos/{video}/{name}": value for name, value in place.items() if video}
        first += entry["length"]
    tasks = pyarrow.table({"task_index": range(len(texts)), "__index_level_0__": texts})
    _write_table(root / "meta/tasks.parquet", tasks)
    _write_table(
        root / "meta/episodes/chunk-000/file-000.parquet", pyarrow.Table.from_pylist(listed)
    )
    rows = pyarrow.concat_tables([_table(number, not video) for number in numbers])
    _write_table(root / "data/chunk-000/file-000.parquet", rows, row_group_size=20)
    if video:
        pictures = np.concatenate([frames(number) for number in numbers])
        write_video(root / f"videos/{video}/chunk-000/file-000.mp4", pictures)
    return {
        "data_path": "data/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet",
        "video_path": "videos/{video_key}/chunk-{chunk_index:03d}/file-{file_index:03d}.mp4",
    }


def padded_jpegs(pictures, **options):
    """As ALOHA's recorder writes them, with red and blue swapped."""
    files = [encoded(picture[..., ::-1].copy(), quality=98, **options) for picture in pictures]
    return np.array([np.frombuffer(file.ljust(2000, b"\0"), np.uint8) for file in files])


def fill_group(group, number, as_jpeg=False):
    group["observations/qpos"], group["action"] = states(number), commands(number)
    group["observations/images/top"] = padded_jpegs(frames(number)) if as_jpeg else frames(number)


def write_hdf5(folder, episodes=3, as_jpeg=False):
    folder.mkdir(parents=True)
    for number in range(episodes):
        with h5py.File(folder / f"episode_{number}.hdf5", "w") as file:
            fill_group(file, number, as_jpeg)
    return folder


def write_one_hdf5(path, episodes=3):
    path.parent.mkdir(parents=True)
    with h5py.File(path, "w") as file:
        for number in range(episodes):
            fill_group(file.create_group(f"data/demo_{number}"), number)
    return path


def looking_at(eye, target=(0, 0, 0.1)):
    """Camera to world, with z forward and y down."""
    forward = np.subtract(target, eye) / np.linalg.norm(np.subtract(target, eye))
    right = np.cross(forward, (0, 0, 1)) / np.hypot(*forward[:2])
    return np.vstack(
        [np.column_stack([right, np.cross(forward, right), forward, eye]), np.eye(4)[3]]
    )


def filmed_lifts(path, count, centre_shift=0.0, style="noisy", gripper="binary", **settings):
    """The example's lifts at 64 px, with fingers and with a second and a third camera."""
    from examples.lift import camera
    from examples.lift.demonstrations import demonstrate, write_store
    from examples.lift.scene import Scene

    scene = Scene()
    rig = {"side": looking_at((0.5, 1.1, 0.45)), "top": looking_at((0.05, 0.02, 1.3))}

    class RenderedFrames(camera.RenderedFrames):
        def __getitem__(self, step):
            with mock.patch.object(camera, "camera_to_world", lambda _: self.pose):
                return super().__getitem__(step)

    demonstrations = [demonstrate(scene, at, style, gripper) for at in range(count)]
    rig["front"] = camera.camera_to_world(scene)
    matrix = camera.intrinsics(scene) + centre_shift * np.array([[0, 0, 1], [0, 0, 1], [0, 0, 0]])
    for own in demonstrations:
        widths = []
        for state in own.states:
            scene.data.qpos = state
            widths.append(scene.widths())
        own.arrays["finger_positions"] = np.stack([widths, widths], axis=-1) / 2
        own.arrays.update(extrinsics=rig, intrinsics=dict.fromkeys(rig, matrix), rgb={}, depth={})
        for kind, name in itertools.product(("rgb", "depth"), rig):
            own.arrays[kind][name] = RenderedFrames(scene, own.states, kind)
            own.arrays[kind][name].pose = rig[name]
    return write_store(scene, demonstrations, path, with_frames=False, fingers=True, **settings)


def change_table(path, **columns):
    """Set or add columns of a Parquet file. None removes one."""
    table = parquet.read_table(path)
    for name, values in columns.items():
        if name in table.column_names:
            table = table.drop_columns([name])
        if values is not None:
            table = table.append_column(name, pyarrow.array(values))
    parquet.write_table(table, path)


def change_info(root, **changes):
    path = root / "meta/info.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def add_feature(root, name, feature):
    features = json.loads((root / "meta/info.json").read_text())["features"]
    change_info(root, features=features | {name: feature})


def tell(root, texts, indices):
    """Give a dataset of format 2.1 this table of tasks, and each episode its `task_index`."""
    tasks = [{"task_index": at, "task": text} for at, text in enumerate(texts)]
    (root / "meta/tasks.jsonl").write_text("".join(json.dumps(task) + "\n" for task in tasks))
    for number, own in enumerate(indices):
        path = root / f"data/chunk-000/episode_{number:06d}.parquet"
        change_table(path, task_index=np.broadcast_to(own, len(states(number))).copy())
    return root

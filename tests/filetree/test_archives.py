"""One contract for folders, zip files and squashfs images."""

import json
import os
import shutil
import subprocess
import zipfile

import pytest

from peract2_zarr import DataError, inspect_keyframes, open_store, view
from peract2_zarr.export import export_replay
from peract2_zarr.filetree import open_tree
from tests.factories import TASKS, episode_folder, make_tree
from tests.interruptions import interrupted
from tests.stores import assert_same, convert, files

KINDS = [
    "folder",
    "zip",
    "zip stored",
    "zip bzip2",
    "squashfs gzip",
    "squashfs xz",
    "squashfs zstd",
]
METHODS = {
    "zip": zipfile.ZIP_DEFLATED,
    "zip stored": zipfile.ZIP_STORED,
    "zip bzip2": zipfile.ZIP_BZIP2,
}


def squash(tool, folder, image, codec="gzip"):
    image.parent.mkdir(exist_ok=True)
    subprocess.run(
        [tool, folder, image, "-comp", codec, "-processors", "1"], check=True, capture_output=True
    )
    return image


@pytest.fixture(params=KINDS)
def archive(request, tmp_path):
    """Puts a tree into the backend, and returns the source to name."""

    def make(tree):
        kind, folder = request.param, tmp_path / "download"
        if kind == "folder":
            return tree
        if kind in METHODS:
            with zipfile.ZipFile(tmp_path / "peract2_test.zip", "w", METHODS[kind]) as file:
                for path in sorted(tree.rglob("*.p*")):
                    file.write(path, f"peract2_test/{path.relative_to(tree)}")
                    file.writestr(f"__MACOSX/peract2_test/{path.relative_to(tree)}", b"junk")
            return tmp_path / "peract2_test.zip"
        for task in tree.glob("*_*"):
            squash(
                request.getfixturevalue("mksquashfs"),
                task,
                folder / f"{task.name}.train.squashfs",
                kind.split()[1],
            )
        return folder

    return make


def test_convert_resume_and_append(archive, clean, out, tmp_path):
    source = archive(clean.source)
    with interrupted(110, only=["write"]):
        convert(source, out)
    assert convert(source, out, workers=2).stores[0].resumed == 2
    assert_same(out, clean.store)
    assert open_store(out).metadata.instructions == open_store(clean.store).metadata.instructions
    convert(clean.source, tmp_path / "part.zarr", tasks=TASKS[0])
    assert convert(source, tmp_path / "part.zarr", append=True).stores[0].added == 3
    assert_same(tmp_path / "part.zarr", clean.store)


def test_keyframes_view_and_export(archive, clean, tmp_path):
    source = archive(clean.source)
    found, expected = (
        [e["keyframes"] for e in inspect_keyframes(s).episodes] for s in (source, clean.source)
    )
    assert found == expected
    assert view(source, tmp_path / "v.html").episodes == 6
    a, b = (
        export_replay(s, tmp_path / n) / "ep_000006.jsonl"
        for s, n in ((source, "a"), (clean.source, "b"))
    )
    assert a.read_text().splitlines()[1:] == b.read_text().splitlines()[1:]


def test_a_missing_frame_is_named(archive, source, out):
    (episode_folder(source, 1) / "front_rgb/rgb_0004.png").unlink()
    with pytest.raises(
        DataError, match=r"episode1: front_rgb/rgb_0004.png is missing \(the folder has 11"
    ):
        convert(archive(source), out)


def test_every_member_reads_back(tmp_path, mksquashfs):
    """Enough files for several blocks of names and fragments, and one of many data blocks."""
    (tmp_path / "t/many").mkdir(parents=True)
    for number in range(1500):
        (tmp_path / f"t/many/fïle_{number}").write_bytes(os.urandom(number % 7 * 500))
    (tmp_path / "t/large").write_bytes(os.urandom(300_000) + bytes(300_000) + b"end")
    subprocess.run(
        [mksquashfs, tmp_path / "t", tmp_path / "t.squashfs", "-b", "4096"],
        check=True,
        capture_output=True,
    )
    tree, expected = open_tree(tmp_path / "t.squashfs"), files(tmp_path / "t")
    assert (tree.list(""), len(tree.list("many"))) == ({"large": False, "many": True}, 1500)
    assert {name: tree.read(name) for name in expected} == expected


def test_task_and_split_come_from_the_name(tmp_path, mksquashfs):
    names = ["coordinated_push_box.train", "dual_push_buttons.train", "bimanual_lift_tray.val"]
    images = []
    for seed, name in enumerate(names):
        task = make_tree(tmp_path / name, TASKS[:1], 1, seed) / TASKS[0]
        images.append(squash(mksquashfs, task, tmp_path / f"download/{name}.squashfs"))
    for out, source in (("a", images), ("b", tmp_path / "download")):
        convert(source, tmp_path / out)
        ids = [
            set(open_store(tmp_path / out / f"{s}.zarr")["task_id"][:].tolist())
            for s in ("train", "val")
        ]
        assert ids == [{0, 2}, {10}]
    assert "bimanual_push_box" in json.loads((tmp_path / "a/instructions.json").read_text())
    assert [store.path.name for store in convert(images[2], tmp_path / "c").stores] == ["val.zarr"]


@pytest.mark.parametrize("kind", ["zip", "squashfs"])
@pytest.mark.slow
def test_truncated_and_damaged_downloads(kind, clean, tmp_path, out, cli, mksquashfs):
    path = tmp_path / f"{TASKS[0]}.train.{kind}"
    if kind == "zip":
        shutil.make_archive(str(path.with_suffix("")), "zip", clean.source / TASKS[0])
    else:
        squash(mksquashfs, clean.source / TASKS[0], path)
    whole = path.read_bytes()
    for size in (0, 3, 50, len(whole) // 2):
        path.write_bytes(whole[:size])
        result = cli("convert", path, "-o", out)
        assert (result.status, "truncated" in result.err, path.name in result.err) == (
            1,
            True,
            True,
        )
    statuses = set()
    for at in range(100, len(whole), len(whole) // 40):
        path.write_bytes(whole[:at] + b"\xff" * 300 + whole[at + 300 :])
        statuses.add(cli("convert", path, "-o", out, "--dry-run", "--workers", 1).status)
    assert statuses - {0} == {1}


def test_no_name_or_link_reaches_outside(source, tmp_path, out, mksquashfs):
    recording = episode_folder(source, 1) / "low_dim_obs.pkl"
    recording.symlink_to(recording.rename(tmp_path / "outside.pkl"))
    image = squash(mksquashfs, source / TASKS[0], tmp_path / f"{TASKS[0]}.train.squashfs")
    with pytest.raises(DataError, match="links in archives are not followed"):
        convert(image, tmp_path / "linked.zarr")
    path = tmp_path / shutil.make_archive(str(tmp_path / "a"), "zip", source)
    with zipfile.ZipFile(path, "a") as file:
        for name in ("../escaped/episode0/low_dim_obs.pkl", f"{tmp_path}/escaped.txt"):
            file.writestr(zipfile.ZipInfo(name), b"x")
    assert convert(path, out).episodes == 6
    assert not [*tmp_path.rglob("escaped*"), *tmp_path.parent.glob("escaped*")]

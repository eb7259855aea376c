"""Name a well-known format that was given where another is needed."""

from collections.abc import Collection

from peract2_zarr.filetree.base import Tree

_FROM_A_FOLDER = ". `peract2-zarr convert` makes a store of that, from an unpacked folder on disk"


def other_format(tree: Tree, root: str, suffixes: Collection[str] = ()) -> str | None:
    """The end of a sentence that names the format, if `root` holds a well-known one."""
    meta = {}
    if tree.list(root).get("meta"):
        meta = tree.list(f"{root}/meta".lstrip("/"))
    if "episode_ends" in meta:
        return (
            "a Diffusion Policy replay buffer, a format that is not supported. Read it with its "
            "own library, and hand each episode to StoreWriter.add_arrays"
        )
    if "info.json" in meta:
        return f"a LeRobot dataset{_FROM_A_FOLDER}"
    if {".hdf5", ".h5"} & set(suffixes):
        return f"a folder of HDF5 files{_FROM_A_FOLDER}"
    return None

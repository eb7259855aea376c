"""Notice an `instructions.json` beside a store that says something else than the store."""

from collections.abc import Iterable
from pathlib import Path

from peract2_zarr.filetree import open_tree
from peract2_zarr.messages.errors import DataError
from peract2_zarr.messages.progress import notice
from peract2_zarr.store.format.metadata import Instructions
from peract2_zarr.store.instructions import FILE_NAME, read_instructions
from peract2_zarr.store.reading.group import GROUP_FILES, read_own_attribute


def point_out_edits(store: Path, own: Instructions, labels: Iterable[tuple[str, str]]) -> None:
    """The file serves all stores in its folder, so it may rightly hold the others' texts too."""
    file, others = read_instructions(store.parent) or {}, None
    for task, variation in labels:
        if (written := file.get(task, {}).get(variation)) is None:
            continue
        held = set(own.get(task, {}).get(variation, ()))
        if held < set(written):
            others = _tables_in(store.parent) if others is None else others
            held |= {t for table in others for t in table.get(task, {}).get(variation, ())} & {
                *written
            }
        if held != set(written):
            path = store.parent / FILE_NAME
            notice(
                f"{path} has other texts for {task}, variation {variation}, than {store.name}, "
                f"whose own are used. To use the file's, pass `instructions={str(path)!r}`."
            )
            return


def _tables_in(folder: Path) -> list[Instructions]:
    tables = []
    for path in folder.iterdir():
        try:
            if any((path / name).is_file() for name in GROUP_FILES) or path.name.endswith(
                ".zarr.zip"
            ):
                metadata = read_own_attribute(open_tree(path))
                tables += [metadata.instructions] if metadata else []
        except (DataError, OSError):
            continue
    return tables

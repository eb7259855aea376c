"""Write a result file so that it appears whole, and never over something else."""

import contextlib
import os
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from peract2_zarr.errors import UsageError
from peract2_zarr.store.group import is_group
from peract2_zarr.store.staging import output_path, write_failure


def result_path(out: str | os.PathLike[str], inputs: Sequence[Path], *suffixes: str) -> Path:
    """The suffix is required so that a mistyped call cannot replace an unrelated file."""
    path = output_path(out)
    if suffixes and (path.suffix.lower() not in suffixes or path.is_dir()):
        raise UsageError(f"The output {path} has to be a file whose name ends in {suffixes[0]}.")
    for source in map(output_path, inputs):
        if source.is_relative_to(path) or (path.is_relative_to(source) and is_group(source)):
            raise UsageError(f"The output {path} would change {source}. Choose one beside it.")
    return path


@contextlib.contextmanager
def appearing(path: Path) -> Iterator[Path]:
    """A path to write a file or folder at, which takes the place of `path` on success."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        scratch = Path(tempfile.mkdtemp(".partial", f"{path.name}.", path.parent))
        try:
            yield scratch / path.name
            if path.is_dir():
                os.rename(path, scratch / f"{path.name}.replaced")
            os.replace(scratch / path.name, path)
        finally:
            shutil.rmtree(scratch)
    except OSError as error:
        raise write_failure(path, error, resumes=False) from error

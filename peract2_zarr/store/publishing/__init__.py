"""The one way in which any output gets its name: whole, and never in place of something else."""

import contextlib
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from peract2_zarr.filetree.places import Place
from peract2_zarr.store.publishing.instructions import check_instructions_file, publish_stores
from peract2_zarr.store.publishing.kinds import PACKED_STORE, STORE, Kind
from peract2_zarr.store.publishing.paths import check_free, checked_path, write_errors
from peract2_zarr.store.publishing.staging import Staging
from peract2_zarr.store.publishing.swap import publish, recover

_STORES = (STORE, PACKED_STORE)


@contextlib.contextmanager
def staged(out: Path) -> Iterator[Staging]:
    """Lock an output, and settle any publication of it that was cut short."""
    with Staging(out) as staging:
        recover(staging)
        yield staging


@contextlib.contextmanager
def publishing(
    outs: Sequence[str | os.PathLike[str]],
    kind: Kind,
    inputs: Sequence[Place] = (),
    overwrite: bool = True,
) -> Iterator[list[Staging]]:
    """Write each output at its staging's `new`. All are published if the block succeeds."""
    paths = [checked_path(out, kind, inputs) for out in outs]
    for path in paths:  # Before any folder is made.
        check_free(path, kind, overwrite=True)
        if kind in _STORES:
            check_instructions_file(path.parent)
    with write_errors(paths[0]), contextlib.ExitStack() as stack:
        stagings = [stack.enter_context(staged(path)) for path in paths]
        for staging in stagings:
            check_free(staging.out, kind, overwrite)
        for staging in stagings:
            staging.start_afresh(overwrite and kind.resumable)
        try:
            yield stagings
            for staging in stagings:
                check_free(staging.out, kind, overwrite)
            if kind in _STORES:
                publish_stores(stagings, kind.durable)
            else:
                publish(stagings, kind.durable)
        finally:
            for staging in stagings:
                if not staging.marker.exists():
                    staging.clear()

"""The `instructions.json` that lies beside stores, where existing training code looks for it."""

import msgspec

from peract2_zarr.filetree import open_folder
from peract2_zarr.filetree.documents import JSON_BYTES, parse_json
from peract2_zarr.filetree.places import Place
from peract2_zarr.messages.errors import DataError, RefusedError
from peract2_zarr.store.format.metadata import Instructions

FILE_NAME = "instructions.json"


def read_instructions(folder: Place) -> Instructions:
    """Empty if there is no such file. Raises `DataError`, with no remedy, if it is unusable."""
    try:
        table = parse_json(open_folder(folder).read(FILE_NAME, JSON_BYTES), unique_keys=True)
        msgspec.convert(table, Instructions)
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except RefusedError as error:  # A signature for the store need not cover its neighbours.
        raise DataError(str(error)) from error
    except (OSError, ValueError, msgspec.ValidationError) as error:
        raise DataError(
            f"{folder / FILE_NAME} is no UTF-8 table of task, variation and texts ({error})."
        ) from error
    return table

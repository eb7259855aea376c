"""What a format of named arrays has to offer, so that a robot file can make episodes of it."""

from collections.abc import Mapping, Sequence, Set
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from peract2_zarr.messages.errors import DataError
from peract2_zarr.model.episode import Dataset
from peract2_zarr.model.frames import FrameSource
from peract2_zarr.schema import Array, Mend
from peract2_zarr.sources.protocol import Reader
from peract2_zarr.sources.robot_file.keys import CameraKeys, Instructions
from peract2_zarr.sources.tables.frames import WantedFrames


class MisfitError(DataError):
    """The robot file does not fit an episode. If it fits none, the mistake is the file's."""


class Texts(NamedTuple):
    first: tuple[str, ...] = ()  # Wordings of what the first step is told to do.
    changes: tuple[tuple[int, str], ...] = ()  # Each step at which another text begins.

    @classmethod
    def of_steps(cls, texts: Sequence[str]) -> "Texts":
        """From each step's own text."""
        texts = [text if text.strip() else "" for text in texts]
        steps = [step for step in range(1, len(texts)) if texts[step] != texts[step - 1]]
        first = (texts[0],) if texts and texts[0] else ()
        return cls(first, tuple((step, texts[step]) for step in steps))


class Table(Protocol):
    """One episode's arrays by name."""

    @property
    def number_arrays(self) -> Sequence[str]: ...

    @property
    def picture_arrays(self) -> Sequence[str]:
        """Empty if the recording has no frames at all."""

    @property
    def colour_arrays(self) -> Sequence[str]: ...

    @property
    def usual_cameras(self) -> Mapping[str, CameraKeys]:
        """The colour cameras that the format names by itself."""

    @property
    def depth_arrays(self) -> Mapping[str, float | None]:
        """Those of the pictures that are depth, with the metres in one unit if that is known."""

    @property
    def mended(self) -> Set[Mend]: ...

    @property
    def how_to_restore(self) -> str:
        """What to do about a missing frame."""

    def numbers(self, name: str) -> Array:
        """In the recorded type, usually with the steps first."""

    def feature(self, name: str) -> dict[str, Any] | None:
        """How a LeRobot dataset describes the array."""

    def labels(self, name: str) -> tuple[str, ...] | None:
        """The texts for which its whole numbers stand."""

    def dataset(self, cameras: Mapping[str, CameraKeys]) -> Dataset | None: ...

    def column_names(self, name: str) -> Sequence[str] | None:
        """One for each column, or None."""

    def frames(self, wanted: WantedFrames) -> FrameSource: ...

    def hides_colour_order(self, name: str) -> bool:
        """Whether recorders differ in how they write such an array, and leave no trace of it."""

    def fps(self) -> float | None: ...

    def texts(self, where: Instructions | None) -> Texts: ...


class TableReader(Reader, Protocol):
    def samples(self, path: Path) -> tuple[list[Table], str | None]:
        """A few episodes from all over the source, and the robot file's `episodes` for it."""

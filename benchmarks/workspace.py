"""The corpora, archives and stores that the benchmarks need. Each is built once and kept."""

import os
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from benchmarks.measure import TOOL, Measured, remove, run


@dataclass(frozen=True)
class Workspace:
    folder: Path
    shared: Path  # Holds tools/baseline.py, tools/make_corpus.py and data/.
    zarr2: Path  # A Python with zarr 2, Pillow, torch and this package.
    repeats: int

    @property
    def out(self) -> Path:
        return self.folder / "out.zarr"

    def baseline(self, *arguments: object, fresh: Path | None = None) -> Measured:
        return run(self.zarr2, "-B", self.shared / "tools/baseline.py", *arguments, fresh=fresh)

    def convert(self, source: Path, *options: object, preset: str = "3dfa") -> Measured:
        arguments = ("convert", source, "-o", self.out, "--preset", preset, *options)
        return run(*TOOL, *arguments, fresh=self.out)

    def _built(self, name: str, build: Callable[[Path], object]) -> Path:
        path, unfinished = self.folder / name, self.folder / f"unfinished-{name}"
        if not path.exists():
            remove(unfinished)
            build(unfinished)
            unfinished.rename(path)
        return path

    def _generate(self, name: str, *options: object) -> Path:
        script = self.shared / "tools/make_corpus.py"
        return self._built(name, lambda path: run(self.zarr2, "-B", script, path, *options))

    @property
    def corpus(self) -> Path:
        return self._generate("corpus")

    @property
    def imageless(self) -> Path:
        return self._generate("imageless", "--test-layout", "--episodes", 80)

    @property
    def tenfold(self) -> Path:
        """Each episode of the corpus ten times, as hard links."""

        def build(path: Path) -> None:
            for episode in self.corpus.glob("*/*/episodes/episode*"):
                place = path / episode.parent.relative_to(self.corpus)
                for copy in range(10):
                    number = 10 * int(episode.name.removeprefix("episode")) + copy
                    shutil.copytree(episode, place / f"episode{number}", copy_function=os.link)

        return self._built("tenfold", build)

    def store(self, source: Path) -> Path:
        options = ("--preset", "3dfa")
        return self._built(
            f"{source.name}.zarr", lambda path: run(*TOOL, "convert", source, "-o", path, *options)
        )

    @property
    def many_rows(self) -> Path:
        """An image-less store of over 10,000 rows."""
        command = ("convert", self.imageless, "--observe-every", 7, "-o")
        return self._built("many_rows.zarr", lambda path: run(*TOOL, *command, path))

    @property
    def packed(self) -> Path:
        store = self.store(self.corpus)
        return self._built("corpus.zarr.zip", lambda path: run(*TOOL, "pack", store, "-o", path))

    @property
    def squashfs(self) -> Path:
        """Without de-duplication, since the corpus repeats frames and real data does not."""

        def build(path: Path) -> None:
            path.mkdir()
            for task in self.corpus.iterdir():
                image = path / f"{task.name}.train.squashfs"
                run("mksquashfs", task, image, "-no-duplicates", "-no-hardlinks")

        return self._built("squashfs", build)

"""The trees, archives and stores that the benchmarks need. Each is built once and kept."""

import functools
import hashlib
import json
import shutil
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks.measure import ROOT, TOOL, Measured, Unavailable, remove, run


@dataclass(frozen=True)
class Workspace:
    work: Path
    sources: tuple[str, ...]  # Without any, a sample is generated.
    config: Path | None
    episodes: int
    factor: int  # How many times the corpus the large tree is.
    repeats: int
    baseline_python: str
    lerobot_python: str | None
    aloha: Path | None
    dataset: Path | None
    robot: Path | None

    @functools.cached_property
    def folder(self) -> Path:
        """One for each corpus, so that what was built for another is never taken for its own."""
        made_of = self.sources, self.episodes, self.config and self.config.read_bytes()
        folder = self.work / hashlib.sha256(repr(made_of).encode()).hexdigest()[:8]
        folder.mkdir(parents=True, exist_ok=True)
        return folder

    @property
    def out(self) -> Path:
        return self.folder / "out.zarr"

    @property
    def settings(self) -> tuple[object, ...]:
        return ("--config", self.config) if self.config else ()

    def baseline(self, *arguments: object, **options: Any) -> Measured:
        return run(self.baseline_python, ROOT / "benchmarks/baseline.py", *arguments, **options)

    def convert(
        self, *arguments: object, preset: str = "3dfa", out: Path | None = None
    ) -> Measured:
        out = out or self.out
        command = ("convert", *arguments, "-o", out, "--preset", preset, *self.settings)
        return run(*TOOL, *command, fresh=out)

    def built(self, name: str, build: Callable[[Path], object]) -> Path:
        path, unfinished = self.folder / name, self.folder / f"unfinished-{name}"
        if not path.exists():
            remove(unfinished)
            build(unfinished)
            unfinished.rename(path)
        return path

    def _tree(self, name: str, episodes: int, frames: str, *sources: object) -> Path:
        command = (sys.executable, "-m", "benchmarks.corpus")
        return self.built(name, lambda path: run(*command, path, episodes, frames, *sources))

    @property
    def corpus(self) -> Path:
        sources = self.sources or [self.built("sample", lambda path: run(*TOOL, "sample", path))]
        return self._tree("corpus", self.episodes, "frames", *sources)

    @property
    def imageless(self) -> Path:
        """Such episodes are quickly done, so there are seven times as many."""
        return self._tree("imageless", 7 * self.episodes, "none", self.corpus)

    @property
    def large(self) -> Path:
        name = f"corpus-times-{self.factor}"
        return self._tree(name, self.factor * self.episodes, "frames", self.corpus)

    def store(self, tree: Path) -> Path:
        return self.built(f"{tree.name}.zarr", lambda path: self.convert(tree, out=path))

    def info(self, store: Path) -> Any:
        return json.loads(run(*TOOL, "info", store, "--episodes", "--json").output)

    def describe(self) -> str:
        info = self.info(self.store(self.corpus))
        rgb = info["arrays"].get("rgb")
        frames = "{1} camera(s) of {4}x{3} pixels".format(*rgb["shape"]) if rgb else "no frames"
        origin = ", ".join(source.rpartition("/")[2].partition("?")[0] for source in self.sources)
        return (
            f"The corpus is {self.episodes} episodes from {origin or 'a generated sample'}, with "
            f"{info['rows']:,} rows and {frames}."
        )

    @property
    def filmed_store(self) -> Path:
        store = self.store(self.corpus)
        if not ((store / "rgb").exists() and (store / "depth").exists()):
            raise Unavailable("it needs a source with frames")
        return store

    @property
    def many_rows(self) -> Path:
        options = (self.corpus, "--images", "none", "--keyframes.stride", 3)
        return self.built("rows.zarr", lambda p: self.convert(*options, preset="dense", out=p))

    @property
    def packed(self) -> Path:
        store = self.store(self.corpus)
        return self.built("corpus.zarr.zip", lambda path: run(*TOOL, "pack", store, "-o", path))

    @property
    def squashfs(self) -> Path:
        """An image for each task, with every file stored, since real data repeats none."""
        if shutil.which("mksquashfs") is None:
            raise Unavailable("it needs mksquashfs, which squashfs-tools installs")

        def build(path: Path) -> None:
            path.mkdir()
            for task in self.corpus.iterdir():
                image = path / f"{task.name}.train.squashfs"
                run("mksquashfs", task, image, "-no-duplicates", "-no-hardlinks")

        return self.built("squashfs", build)

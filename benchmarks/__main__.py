"""Run the benchmarks, on a Linux machine that is doing nothing else."""

import argparse
import platform
from pathlib import Path

from benchmarks import auditing, conversion, editing, exporting, loading, remote
from benchmarks.measure import ROOT
from benchmarks.workspace import Workspace
from peract2_zarr.workers.cores import usable_cores

WHOLE_PROCESSES = {
    "convert": conversion.convert,
    "bounded": conversion.bounded,
    "scale": conversion.scale,
    "load": loading.load,
    "first": loading.first,
    "remote": remote.remote,
    "edit": editing.edit,
    "export": exporting.export,
    "audit": auditing.audit,
    "archives": conversion.archives,
}
# These come last: they load NumPy here, and a child's peak memory starts from its parent's size.
IN_THIS_PROCESS = ("stages", "committer")


def main() -> None:
    names = [*WHOLE_PROCESSES, *IN_THIS_PROCESS]
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", help=f"any of {', '.join(names)}; default: all")
    parser.add_argument("--work", type=Path, default=ROOT / "data/benchmarks", help="needs 35 GB")
    parser.add_argument("--shared", type=Path, default=ROOT.parent / "shared")
    parser.add_argument("--zarr2", type=Path, default=ROOT / ".venv-zarr2/bin/python")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    if strange := set(options.names) - set(names):
        parser.error(f"unknown benchmark {', '.join(strange)}; choose from {', '.join(names)}")
    for path in (options.shared / "tools/baseline.py", options.zarr2):
        if not path.exists():
            parser.error(f"{path} does not exist; docs/performance.md says what is needed")
    options.work.mkdir(parents=True, exist_ok=True)
    paths = (path.absolute() for path in (options.work, options.shared, options.zarr2))
    space = Workspace(*paths, repeats=options.repeats)  # type: ignore[misc]
    print(f"{usable_cores()} cores, {platform.machine()}, Python {platform.python_version()}")
    for name in (name for name in names if name in (options.names or names)):
        print(name, flush=True)
        if name in WHOLE_PROCESSES:
            WHOLE_PROCESSES[name](space)
        else:
            from benchmarks import stages

            getattr(stages, name)(space)


if __name__ == "__main__":
    main()

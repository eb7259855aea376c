"""Choose what fits into the page, and write it."""

import os
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from importlib import resources
from pathlib import Path
from typing import Any

from peract2_zarr.config.load import Config, load_settings
from peract2_zarr.errors import UsageError
from peract2_zarr.keyframes import Rule
from peract2_zarr.progress import progress_bar
from peract2_zarr.publishing import publishing
from peract2_zarr.publishing.kinds import signed_file
from peract2_zarr.sources.protocol import Source
from peract2_zarr.store.reading.store import Store
from peract2_zarr.text import byte_size, counted, printable
from peract2_zarr.tracks.opening import open_tracks
from peract2_zarr.tracks.track import Tracks, ranks_in_task
from peract2_zarr.viewer.payload import as_script, track_payload

_SCRIPTS = ("geometry.js", "frames.js", "pen.js", "scene.js", "panels.js", "main.js")
_PAGE = signed_file("a viewer page", b"<title>peract2-zarr</title>\n<style>", ".html", ".htm")
_ELEMENT = '<script type="application/json" id="{}">{}</script>\n'


@dataclass(frozen=True)
class ViewReport:
    path: Path
    episodes: int
    selection: str  # The sentence that the page shows too.

    def __str__(self) -> str:
        size = byte_size(self.path.stat().st_size)
        return f"Wrote {printable(self.path)} ({size}). {self.selection}"


def view(
    source: Source | Store,
    out: str | os.PathLike[str],
    *,
    episodes: Iterable[int] | None = None,
    per_task: int | None = None,
    max_mb: float = 50,
    config: Config = None,
    rule: Rule | None = None,
    progress: bool = False,
    **settings: Any,
) -> ViewReport:
    """Write an offline HTML viewer of a store or a source. Frames need the extra `view`.

    The tasks give their first episodes in turn until the file would pass `max_mb`.

    Args:
        episodes: Only these: ids in a store, positions in a source.
        per_task: At most this many episodes of each task.
        config, rule, settings: As for `convert`. For a store only `tasks` and `cameras` count.
    """
    if not max_mb > 0:
        raise UsageError(f"max_mb is {max_mb}, but has to be above 0.")
    chosen = load_settings(config, **settings)
    tracks = open_tracks(source, chosen, rule)
    entries = tracks.choose(episodes, per_task)
    in_turn = [
        e for _, e in sorted(zip(ranks_in_task(entries), entries, strict=True), key=lambda p: p[0])
    ]
    head, tail = _template()
    index = _index(tracks, chosen.preset)
    room = (
        int(min(max_mb, 1e6) * 1e6)
        - len(head.encode() + tail.encode())
        - len(as_script(index))
        - 1000
    )
    # No episode may crowd out the first episodes of the other tasks.
    share = room // len({entry.task for entry in entries})
    full = thinned = False
    with (
        publishing([out], _PAGE, tracks.paths) as (staging,),
        open(staging.new, "w", encoding="utf-8") as file,
        progress_bar(len(entries), staging.out.name, "episode", progress) as bar,
    ):
        file.write(head)
        for entry, track in tracks.load(in_turn):
            listed = {
                "number": entry.number,
                "name": track.name,
                "task": track.task,
                "variation": track.variation,
                "rows": len(track.keyframes) - 1,
                "text": " ".join(track.instructions),
            }
            overhead = len(as_script(listed)) + 100
            payload = track_payload(track, share - overhead)
            element = _ELEMENT.format(f"episode-{entry.number}", as_script(payload))
            room -= len(element) + overhead
            if full := room < 0:
                break
            file.write(element)
            index["episodes"].append(listed)
            thinned |= payload["every"] > 1
            bar.update()
        if not index["episodes"]:
            raise UsageError(f"Not one episode fits into {max_mb:g} MB. Raise --max-mb.")
        index["episodes"].sort(key=lambda listed: listed["number"])
        index["selection"] = _selection(tracks, len(index["episodes"]), full, thinned, max_mb)
        file.write(_ELEMENT.format("index", as_script(index)) + tail)
    return ViewReport(staging.out, len(index["episodes"]), index["selection"])


def _template() -> tuple[str, str]:
    """The page before and after its data."""
    assets = resources.files(__package__) / "assets"
    page, style, *scripts = (
        (assets / name).read_text("utf-8") for name in ("page.html", "style.css", *_SCRIPTS)
    )
    page = page.replace("/* style */", style).replace("/* script */", "\n".join(scripts))
    head, _, tail = page.partition("<!-- data -->")
    return head, tail


def _index(tracks: Tracks, preset: str) -> dict[str, Any]:
    counts, rows = Counter(entry.task for entry in tracks.entries), Counter[str]()
    for entry in tracks.entries:
        rows[entry.task] += entry.rows or 0
    return {
        "title": ", ".join(path.name for path in tracks.paths[:3]),
        "kind": "store" if tracks.is_store else f"source, preset {preset}",
        "tasks": [{"name": t, "episodes": n, "rows": rows[t] or None} for t, n in counts.items()],
        "episodes": [],
    }


def _selection(tracks: Tracks, shown: int, full: bool, thinned: bool, max_mb: float) -> str:
    whole = counted(len(tracks.entries), "episode" if tracks.has_episodes else "row")
    text = (
        f"Shows all of {whole}." if shown == len(tracks.entries) else f"Shows {shown:,} of {whole}"
    )
    if shown < len(tracks.entries):
        text += f": the first of each task that fit into {max_mb:g} MB." if full else ", as chosen."
    if not tracks.has_episodes:
        text += " The store's episodes are unknown, so each row stands alone."
    if thinned:
        text += " Long episodes have frames for only some rows."
    if full or thinned:
        text += " Change this with --tasks, --episodes, --per-task or --max-mb."
    return text

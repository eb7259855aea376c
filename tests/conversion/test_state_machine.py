"""Any sequence of writes, failures and reads, checked against a list of episode numbers."""

import contextlib
import shutil
import tempfile
from pathlib import Path
from unittest import mock

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from peract2_zarr import DataError, StoreWriter, info, open_store, split, subset, validate
from peract2_zarr.store.publishing import staged, swap
from tests.factories import TASKS, episode_folder, make_demo, make_episode, pixels
from tests.interruptions import FAILURES, interrupted
from tests.stores import convert

SHAPE = {"steps": 6, "cameras": ["front"]}
failures = st.none() | st.tuples(st.integers(0, 220), st.sampled_from(sorted(FAILURES)))


@contextlib.contextmanager
def failing(failure):
    """Tells afterwards, as `fired`, whether the block was cut short."""
    with contextlib.ExitStack() as stack:
        caught = contextlib.suppress(DataError, KeyboardInterrupt)
        stack.enter_context(caught if failure else contextlib.nullcontext())
        state = stack.enter_context(interrupted(*(failure or (None,))))
        try:
            yield state
        except DataError as error:
            assert "No space left" in str(error)
            raise


def numbers(store):
    """An episode's number is its variation and its seed, so each row can be checked by itself."""
    rows = store[:]
    for number, step, frame, pose in zip(
        rows["variation"], rows["frame_id"], rows["rgb"], rows["proprioception"], strict=True
    ):
        assert (frame[0].transpose(1, 2, 0) == pixels(number, "front", "rgb", step)).all()
        recorded = make_demo(number, **SHAPE)._observations[step].left.gripper_pose
        assert (pose[-1, 0, :7] == recorded.astype("f4")).all()
    return [episode.variation for episode in store.episodes]


class Stores(RuleBasedStateMachine):
    """`stored` is what the store holds, and `live` what a writer has committed beyond that."""

    @initialize(compact=st.booleans(), exchange=st.booleans())
    def start(self, compact, exchange):
        self.folder = Path(tempfile.mkdtemp())
        self.patches = contextlib.ExitStack()
        self.patches.callback(shutil.rmtree, self.folder)
        if not exchange:
            self.patches.enter_context(mock.patch.object(swap, "_exchange", lambda a, b: False))
        self.source, self.out = self.folder / "raw", self.folder / "here/s.zarr"
        self.options = {"compact": compact, "cameras": ["front"], "images": "rgb", "joints": False}
        self.present, self.stored, self.live, self.pending = [], [], [], None
        self.reader, self.sides, self.next_live = None, [], 100
        self.printed = {}  # Every name that has been shown, with its episode's number.
        self.record(5)
        self.record(2)

    def teardown(self):
        with getattr(self, "patches", contextlib.ExitStack()):
            pass

    def settled(self, path):
        with staged(path):
            return numbers(open_store(path)) if path.exists() else []

    @precondition(lambda self: self.pending is None)
    @rule(number=st.integers(0, 9))
    def record(self, number):
        if number not in self.present:
            folder = episode_folder(self.source, number)
            make_episode(folder, number, kinds=["rgb"], variation=number, **SHAPE)
            self.present = sorted([*self.present, number])

    @precondition(lambda self: not self.live)
    @rule(mode=st.sampled_from(["append", "overwrite"]), failure=failures)
    def run(self, mode, failure):
        mode = self.pending or mode
        kept = self.stored if mode == "append" else []
        goal = kept + [number for number in self.present if number not in kept]
        with failing(failure) as state:
            convert(self.source, self.out, **self.options, **{mode: True})
        found = self.settled(self.out)
        assert found == goal or (state.fired and found == self.stored)
        if mode == "overwrite" and self.reader:
            self.reader[2] = True
        if mode == "overwrite":  # It is another store, in which live episodes count afresh.
            self.printed = {name: n for name, n in self.printed.items() if n < 100 or n in found}
        self.stored, self.pending = found, mode if state.fired else None

    @precondition(lambda self: self.pending is None)
    @rule(count=st.integers(0, 2), close=st.booleans(), failure=failures)
    def write_live(self, count, close, failure):
        added, doubtful = [], []
        with (
            failing(failure),
            contextlib.suppress(EOFError),
            StoreWriter(self.out, append=True, resume=True, **self.options) as writer,
        ):
            for number in range(self.next_live, self.next_live + count):
                demo = make_demo(number, **SHAPE)
                for step, observation in enumerate(demo._observations):
                    observation.perception_data["front_rgb"] = pixels(number, "front", "rgb", step)
                doubtful = [number] if failure and failure[1] == "kill" else []
                with contextlib.suppress(DataError, KeyboardInterrupt):  # The caller goes on.
                    writer.add_demo(demo, TASKS[1], number)
                    added.append(number)
                doubtful = []
            if not close:
                raise EOFError
        self.next_live += count
        expected = self.stored + self.live + added
        self.stored = self.settled(self.out)
        with contextlib.suppress(EOFError), self.resumed() as writer:
            # A kill may come between the commit and the return of the call.
            expected += doubtful if writer.episodes > len(expected) else []
            assert writer.episodes == len(expected)
            raise EOFError
        assert self.stored == expected[: len(self.stored)]
        self.live = expected[len(self.stored) :]

    def resumed(self):
        return StoreWriter(self.out, append=True, resume=True, **self.options)

    @precondition(lambda self: self.live)
    @rule()
    def finish_live(self):
        self.resumed().close()
        self.stored, self.live = self.stored + self.live, []

    @precondition(lambda self: len([n for n in self.stored if n < 100]) > 1)
    @rule(seed=st.integers(0, 3), failure=failures)
    def divide(self, seed, failure):
        paths = [self.out.parent / "sides" / name for name in ("train.zarr", "val.zarr")]
        with failing(failure) as state:
            split(self.out, paths[0].parent, val_fraction=0.5, seed=seed, overwrite=True)
        shown = [numbers(open_store(path)) for path in paths if path.exists()]
        found = [self.settled(path) for path in paths]
        assert len(shown) < 2 or shown == found
        whole = sorted(found[0] + found[1]) == sorted(self.stored)
        assert whole or (state.fired and found == (self.sides or [[], []]))
        self.sides = found

    @precondition(lambda self: len(self.stored) > 1 and self.printed)
    @rule(data=st.data())
    def exclude_a_printed_name(self, data):
        name, number = data.draw(st.sampled_from(sorted(self.printed.items())))
        kept = subset(self.out, self.folder / "kept/s.zarr", exclude=name, overwrite=True).path
        assert numbers(open_store(kept)) == [n for n in self.stored if n != number] != self.stored

    @precondition(lambda self: self.stored)
    @rule()
    def open_reader(self):
        self.reader = [open_store(self.out), self.stored, False]

    @rule()
    def move_to_another_disk(self):
        if self.out.parent.exists():
            copy = shutil.copytree(self.out.parent, self.folder / "copy")
            shutil.rmtree(self.out.parent)
            copy.rename(self.out.parent)

    @invariant()
    def agrees(self):
        assert (numbers(open_store(self.out)) if self.out.exists() else []) == self.stored
        assert not self.stored or validate(self.out, deep=True).ok
        assert not list(self.out.parent.rglob("*aside*"))
        for listed in info(self.out, episodes=True)["episode_list"] if self.stored else ():
            assert (
                self.printed.setdefault(listed["path"], listed["variation"]) == listed["variation"]
            )
        if self.reader:
            store, opened, replaced = self.reader
            try:
                assert numbers(open_store(store, cache_mb=1e-9)) == opened  # Read anew.
            except DataError as error:
                assert replaced and "Open it again" in str(error)


TestStores = Stores.TestCase
TestStores.settings = settings(max_examples=25, stateful_step_count=14)

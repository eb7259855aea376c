"""Programs and stores from released versions keep working."""

import json

import pytest

from peract2_zarr import StoreWriter, merge, open_store, validate
from tests.conftest import ROOT
from tests.factories import episode_folder
from tests.released.converted_4feab90 import write_converted
from tests.released.format_1 import write_format_1
from tests.stores import arrays, assert_same, convert, files
from tests.surface import surface


def accepts_calls_of(old, new):
    """Whether every call that fits the parameters `old` means the same to `new`."""

    def parts(parameters):
        named = [p for p in parameters if not p.startswith("**")]
        cut = named.index("*") if "*" in named else len(named)
        return named[:cut], named[cut + 1 :], len(named) < len(parameters)

    def same(a, b):  # A parameter may gain a default.
        return a == b or ("=" not in a and b.startswith(f"{a}="))

    (old_first, old_named, old_open), (new_first, new_named, new_open) = parts(old), parts(new)
    rest = [*new_first[len(old_first) :], *new_named]
    return (
        len(new_first) >= len(old_first)
        and all(map(same, old_first, new_first))
        and all(any(same(a, b) for b in rest) for a in old_named)
        and all("=" in b or b in old_named for b in rest)
        and new_open >= old_open
    )


@pytest.mark.parametrize(
    ("new", "fits"),
    [
        (["a", "b=1", "d=0", "*", "c=2", "e=0", "**k"], True),
        (["b=1", "a", "*", "c=2", "**k"], False),
        (["a", "b=2", "*", "c=2", "**k"], False),
        (["a", "b=1", "*", "**k"], False),
        (["a", "b=1", "*", "c=2", "e", "**k"], False),
        (["a", "b=1", "*", "c=2"], False),
    ],
)
def test_the_comparison_notices_a_break(new, fits):
    assert accepts_calls_of(["a", "b=1", "*", "c=2", "**k"], new) == fits


@pytest.mark.parametrize("path", sorted(ROOT.glob("tests/released/*.json")), ids=lambda p: p.stem)
def test_the_public_surface_only_grows(path):
    old, new = json.loads(path.read_text()), surface()
    assert set(old["names"]) - set(new["names"]) == set()
    changed = {
        name: new["names"][name]
        for name, parameters in old["names"].items()
        if parameters is not None and not accepts_calls_of(parameters, new["names"][name])
    }
    assert changed == {}
    for command, flags in old["flags"].items():
        assert set(flags) - set(new["flags"][command]) == set()


def test_a_store_of_format_1_still_opens(tmp_path):
    path = write_format_1(tmp_path / "format_1.zarr")
    store = open_store(path)
    assert validate(path, deep=True).ok
    assert_same(store[:], path)
    assert (len(store.episodes), store.instructions(0)[0]) == (2, "lift the red laptop")


def test_a_released_store_is_up_to_date_and_takes_more(clean, out, tmp_path):
    first = episode_folder(clean.source)
    write_converted(out, first, {name: rows[:3] for name, rows in arrays(clean.store).items()})
    before = files(out)
    assert convert(first, out).stores[0].status == "up to date"
    assert files(out) == before
    merge([out, clean.store], tmp_path / "m.zarr", drop_repeats=True)
    assert open_store(tmp_path / "m.zarr").metadata.settings is not None
    with StoreWriter(out, append=True) as writer:
        assert writer.episodes == 1
    assert convert(clean.source, out, append=True).stores[0].added == 5
    assert_same(out, clean.store)
    assert open_store(out).instructions(0) == ("do it 0", "please do it 0")
    assert validate(out, deep=True).ok

"""Programs and stores from released versions keep working."""

from peract2_zarr import StoreWriter, merge, open_store, validate
from tests.factories import episode_folder
from tests.released.converted_4feab90 import write_converted
from tests.released.format_1 import write_format_1
from tests.stores import arrays, assert_same, convert, files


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
    known = open_store(tmp_path / "m.zarr").metadata.known_settings()
    assert [settings["keyframes"]["version"] for settings in known] == [1, 3]
    with StoreWriter(out, append=True) as writer:
        assert writer.episodes == 1
    assert convert(clean.source, out, append=True).stores[0].added == 5
    assert_same(out, clean.store)
    assert open_store(out).instructions(0) == ("do it 0", "please do it 0")
    assert validate(out, deep=True).ok

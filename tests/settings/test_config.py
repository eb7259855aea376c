import re

import pytest

from peract2_zarr import Settings, UsageError, open_store
from peract2_zarr.settings import load_settings
from tests.conftest import ROOT
from tests.stores import convert

TEXT = '# café\npreset = "3dfa"\ncameras = ["front"]\n\n[keyframes]\nmax_distance = 0.2\n'
EXPECTED = Settings(preset="3dfa", cameras=("front",), keyframes={"max_distance": 0.2})


@pytest.mark.parametrize(
    "data",
    [
        TEXT.encode(),
        TEXT.encode("utf-8-sig"),
        TEXT.replace("\n", "\r\n").encode(),
        TEXT.replace("max_distance", "Max-Distance").replace("3dfa", "3DFA").encode(),
        TEXT.replace('["front"]', '"front"').replace("0.2", '"0.2"').encode(),
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, data):
    (tmp_path / "c.toml").write_bytes(data)
    assert load_settings(tmp_path / "c.toml") == EXPECTED


@pytest.mark.parametrize(
    ("name", "encoding"),
    [("größe", "cp1252"), ("相机", "utf-16"), ("相机", "gbk"), ("мяч", "cp1251")],
)
def test_only_utf_8_is_read(tmp_path, name, encoding):
    path = tmp_path / "c.toml"
    path.write_text(f'cameras = ["{name}"]', encoding)
    with pytest.raises(UsageError, match=r"c\.toml is not UTF-8.*Save it again as UTF-8"):
        load_settings(path)
    path.write_text(path.read_text(encoding), "utf-8")
    assert load_settings(path).cameras == (name,)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("camras = []", "Did you mean 'cameras'"),
        ("max_distance = 1", "Did you mean 'keyframes.max_distance'"),
        ("[keyframes]\ntolerence = 1", "Did you mean 'tolerance'"),
        ("[task_keyframes.a]\nstrid = 1", "Did you mean 'stride'"),
        ('preset = "fast"', "one of default, 3dfa, bounded, dense"),
        ("history = 2.5", "a whole number"),
        ("history = true", "a whole number"),
        ('masks = "no"', "true or false"),
        ("history = 0", "from 1"),
        ("[keyframes]\ntolerance = nan", "above 0"),
        ("horizon = 4", "action='rows'"),
        ('action = "path"', "horizon=2"),
        ('cameras = ["a", "a"]', "twice"),
        ("tasks = []", ": tasks is empty"),
        ("preset = 3dfa", "not valid TOML.*line 1"),
    ],
)
def test_a_wrong_file_is_named_with_the_remedy(tmp_path, text, message):
    (tmp_path / "c.toml").write_text(text + "\n")
    with pytest.raises(UsageError, match=f"c.toml.*{message}"):
        load_settings(tmp_path / "c.toml")


def test_flags_override_the_file_and_keep_the_rest(tmp_path, clean, out, cli):
    (tmp_path / "c.toml").write_text(
        TEXT + "[task_keyframes.bimanual_lift_ball]\nRest-Speed = '0.2'\n"
    )
    flags = ("--preset", "default", "--keyframes.max-angle", 45, "--config", tmp_path / "c.toml")
    assert cli("convert", clean.source, "-o", out, *flags).status == 0
    store = open_store(out)
    settings = store.metadata.settings
    assert (settings["preset"], store.cameras) == ("default", ("front",))
    assert (settings["keyframes"]["max_distance"], settings["keyframes"]["max_angle"]) == (0.2, 45)
    assert settings["task_keyframes"] == {"bimanual_lift_ball": {"rest_speed": 0.2}}


@pytest.mark.parametrize("path", sorted((ROOT / "configs").glob("*.toml")), ids=lambda p: p.name)
def test_the_example_configs_convert_the_sample(path, sample, out):
    assert convert(sample.source, out, config=path).episodes == 4


def test_the_default_config_shows_the_defaults_and_names_every_setting():
    path = ROOT / "configs/default.toml"
    assert load_settings(path) == Settings()
    for name in (*vars(Settings()), *vars(Settings().keyframes)):
        assert re.search(rf"^(# )?(\[{name}\b|{name} =)", path.read_text(), re.MULTILINE), name

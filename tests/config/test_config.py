import re

import pytest

from peract2_zarr import Settings, UsageError, open_store
from peract2_zarr.config import load_settings
from tests.conftest import ROOT
from tests.stores import convert

TEXT = '# café\npreset = "3dfa"\ncameras = ["front"]\n\n[keyframes]\nmax_distance = 0.2\n'
EXPECTED = Settings(preset="3dfa", cameras=("front",), keyframes={"max_distance": 0.2})


@pytest.mark.parametrize(
    "data",
    [
        TEXT.encode(),
        TEXT.encode("utf-8-sig"),
        TEXT.encode("utf-16"),
        b"\xfe\xff" + TEXT.encode("utf-16-be"),
        TEXT.encode("cp1252"),
        TEXT.replace("\n", "\r\n").encode(),
        TEXT.replace("\n", "\r").encode(),
        TEXT.replace("max_distance", "Max-Distance").replace("3dfa", "3DFA").encode(),
        TEXT.replace('["front"]', '"front"').replace("0.2", '"0.2"').encode(),
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, data):
    (tmp_path / "c.toml").write_bytes(data)
    assert load_settings(tmp_path / "c.toml") == EXPECTED


@pytest.mark.parametrize(
    ("name", "encoding"),
    [
        *((name, "utf-8") for name in ("caméra", "相机", "Ã©±¤§¶")),
        *((name, "cp1252") for name in ("caméra", "größe", "í", "“ø”")),
        ("相机", "utf-16"),
    ],
)
def test_letters_keep_their_meaning_in_each_encoding(tmp_path, name, encoding):
    (tmp_path / "c.toml").write_text(f'cameras = ["{name}"]', encoding)
    assert load_settings(tmp_path / "c.toml").cameras == (name,)


def test_text_that_is_cut_within_a_letter(tmp_path):
    (tmp_path / "c.toml").write_bytes(TEXT.encode("utf-16")[:-1])
    with pytest.raises(UsageError, match=r"c\.toml is damaged text"):
        load_settings(tmp_path / "c.toml")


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

"""The config beside another tool's log. PyYAML and Python's json say what a file means."""

import json
import os
import random
import resource
import subprocess
import sys

import pytest
import yaml

import steptally
from support.paths import ROOT
from support.program import call, call_json, environment, write_run, write_table
from support.reading import notes, read_with_warnings
from support.server import eventually, serving


@pytest.fixture
def folder(tmp_path):
    return write_table(tmp_path / "run" / "metrics.csv", loss=[1.5]).parent


def config_from(folder, text, name="config.yaml"):
    (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    history, warnings = read_with_warnings(folder)
    assert not warnings
    return history.config


def typed(config):
    """So that NaN equals NaN, and 1 is neither 1.0 nor True."""
    return json.dumps(config, sort_keys=True)


# ---- Which file ----


@pytest.mark.parametrize(
    "name", ["hparams.yaml", "args.yaml", "config.yaml", "config.json", "params.json"]
)
def test_each_name_is_the_config_of_the_folder_and_of_its_log(folder, name):
    assert config_from(folder, '{"opt": {"lr": 0.25}}', name) == {"opt": {"lr": 0.25}}
    assert f"{name} is taken as the run's config" in notes(steptally.read(folder / "metrics.csv"))
    assert call_json("show", folder)["config"] == {"opt/lr": 0.25}


def test_one_without_settings_gives_way_to_the_next(folder):
    (folder / "config.yaml").write_text("lr: 1")
    assert config_from(folder, "{}\n", "hparams.yaml") == {"lr": 1}
    assert config_from(folder, "lr: 2", "hparams.yaml") == {"lr": 2}


def test_a_run_log_and_a_table_of_no_tool_take_none(folder):
    (folder / "config.yaml").write_text("lr: 1")
    assert steptally.read(write_table(folder / "mine.csv", loss=[1])).config == {}
    write_run(folder, [{"loss": 1}], config={"depth": 3})
    assert steptally.read(folder).config == {"depth": 3}


def test_an_import_keeps_it(folder, tmp_path):
    config = config_from(folder, "net: {sizes: [1, 2], act: relu}")
    call("import", folder, tmp_path / "copy")
    assert steptally.read(tmp_path / "copy").config == config != {}


def test_the_page_takes_up_a_config_that_comes_later_but_none_from_outside(folder, tmp_path):
    (tmp_path / "secret.yaml").write_text("password: hidden")
    linked = write_table(folder / "linked" / "metrics.csv", loss=[1]).parent
    (linked / "config.yaml").symlink_to(tmp_path / "secret.yaml")
    inner = write_table(folder / "inner" / "metrics.csv", loss=[1]).parent
    with serving(folder) as server:

        def shown(name):
            return json.dumps(server.ask("run", run=server.runs()[name]["id"]))

        (inner / "hparams.yaml").write_text("optimizer: lion")
        with (inner / "metrics.csv").open("a") as table:
            table.write("1,2\n")
        eventually(lambda: "lion" in shown("inner"))
        assert "hidden" not in shown("linked")


# ---- Values ----

WORDS = [
    "",
    " ",
    "010",
    "1.5",
    "yes",
    "null",
    "~",
    "a/b",
    "a\\",
    "é😀",
    "a: b",
    "x\ny",
    "\x1b",
    '"',
]
NUMBERS = [0, -7, 2**63 - 1, -(2**63), 2**64, 1.0, -0.0, 1e-5, 1e300, 5e-324]


def random_value(rng, depth):
    kind = rng.randrange(6 if depth else 4)
    if kind == 4:
        return [random_value(rng, depth - 1) for _ in range(rng.randrange(4))]
    if kind == 5:
        return {key: random_value(rng, depth - 1) for key in rng.sample(WORDS, rng.randrange(4))}
    return rng.choice([WORDS, NUMBERS, [None, True, False], [rng.random()]][kind])


@pytest.mark.parametrize(
    ("name", "dump"),
    [
        ("config.yaml", yaml.safe_dump),
        ("config.yaml", lambda x: yaml.safe_dump(x, default_flow_style=True, allow_unicode=True)),
        ("config.yaml", lambda x: yaml.safe_dump(x, canonical=True)),
        ("config.yaml", lambda x: yaml.safe_dump(x, encoding="utf-16-le")),
        ("config.json", json.dumps),
        ("config.json", lambda x: json.dumps(x, indent=2, ensure_ascii=False)),
    ],
)
def test_what_was_dumped_comes_back(folder, name, dump):
    rng = random.Random(1)
    for _ in range(40):
        shared = random_value(rng, 2)  # PyYAML writes it once, and then an alias.
        config = {"a": shared, "b": shared, **{f"k{n}": random_value(rng, 3) for n in range(6)}}
        assert typed(config_from(folder, dump(config), name)) == typed(config)


@pytest.mark.parametrize(
    "text",
    [
        "a: [yes, No, on, OFF, y, n, ~, Null, nan, inf, True, tRue]",
        "a: .NaN\nb: -.INF\nc: .inf",
        "a: [010, 0x1F, -0b11, 1_000, +5, 09, 0o7, 0, -0, 1., .5, +1.5e+3, 00.5, 1.2.3, _1, 1_]",
        "a: [-, +, ., ._, 0x, 1e, e5, 0_, 0.1_5]",
        "a: !!str 5\nb: !!float 5\nc: !!int '5'\nd: '5'\ne:\nf: !!float '1e3'",
        "a: |\n  one\n  two\nb: >-\n  one\n  two\n# c: 1",
        "a: &a {x: 1, y: {p: 1}}\nb: {x: 2, <<: *a}\nc: {<<: [{x: 3}, *a], y: {q: 2}}",
        "a: &n 5\nb: *n\nc: {x: 1}\nc: {y: 2}",
        "%YAML 1.1\n---\na: 1\n...\n",
    ],
)
def test_what_people_write_means_what_it_does_to_pyyaml(folder, text):
    assert typed(config_from(folder, text)) == typed(yaml.safe_load(text))


def test_where_pyyaml_would_surprise(folder):
    config = config_from(folder, "lr: 1e-3\non: 2024-01-31\n5: &a [*a]\nlimit: 4:00:00")
    assert config == {"lr": 0.001, "on": "2024-01-31", "5": ["..."], "limit": "4:00:00"}


def test_a_list_holds_nan_as_that_of_a_run_does(folder, tmp_path):
    own = write_run(tmp_path / "own", [], config=yaml.safe_load("a: [.nan, -.inf]"))
    assert config_from(folder, "a: [.nan, -.inf]") == steptally.read(own).config


def test_lightnings_python_objects_are_read_as_data():
    assert steptally.read(ROOT / "tests/golden/tools/lightning").config == {
        "lr": 1e-5,
        "betas": [0.9, 0.999],
        "data": "data/train",
        "activation": "torch.nn.modules.activation.ReLU",
        "decay": 0.1,
        "args": {"depth": 3, "name": "010", "resume": None},
    }


def test_a_python_tag_runs_nothing(folder):
    made = str(folder / "made")
    text = f"a: !!python/object/apply:os.mkdir [{made}]\nb: !!python/module:this ''"
    assert config_from(folder, text) == {"a": [made], "b": "this"}
    assert not os.path.exists(made) and "this" not in sys.modules


# ---- What cannot be read ----


def bomb(level):
    """Nine times larger with each line."""
    lines = [f"a{n + 1}: &a{n + 1} " + level(f"*a{n}") for n in range(40)]
    return "\n".join(["a0: &a0 {x: 1}", *lines])


def nested(depth):
    return '{"a": ' * depth + "1" + "}" * depth


def keys(count):
    return json.dumps({f"k{n}": 0 for n in range(count)})


UNREADABLE = {
    "syntax": ("yaml", "a: 1\nb: [2\nc: 3", "line 3 is not YAML"),
    "cut": ("json", '{"a": 1,\n"b": ', "line 2 is not JSON"),
    "a list": ("yaml", "- 1", "not a mapping"),
    "binary": ("yaml", "a: 1\nb: \0\0", "not text"),
    "two documents": ("yaml", "a: 1\n---\na: 2", "line 2 starts a second document"),
    "no anchor": ("yaml", "a: *b", "alias of no anchor"),
    "a bad merge": ("yaml", "<<: 5", "merges something other"),
    "a bomb of lists": ("yaml", bomb(lambda a: f"[{', '.join([a] * 9)}]"), "past 16 MiB"),
    "a bomb of merges": ("yaml", bomb(lambda a: f"{{<<: [{', '.join([a] * 9)}]}}"), "past 16 MiB"),
    "a chain": ("yaml", bomb(lambda a: f"[[{a}]]"), "more than 64 deep"),
    "deep YAML": ("yaml", "a: " + "[" * 10**6, "more than 64 deep"),
    "deep JSON": ("json", nested(65), "more than 64 deep"),
    "a long key": ("json", json.dumps({"k" * 4097: 1}), "longer than 4096 bytes"),
    "many keys": ("json", keys(100_001), "more than 100,000 keys"),
    "long keys": ("json", f'{{"{"k" * 4000}": {keys(20_000)}}}', "more than 64 MiB"),
    "large": ("yaml", "a: 1\n" + "#" * 2**22, "larger than 4 MiB"),
}


def limit_resources():
    resource.setrlimit(resource.RLIMIT_DATA, (200 << 20, 200 << 20))
    resource.setrlimit(resource.RLIMIT_CPU, (20, 20))


@pytest.mark.parametrize("case", UNREADABLE)
def test_a_config_that_cannot_be_read_is_a_note(folder, case):
    ending, text, cause = UNREADABLE[case]
    (folder / f"config.{ending}").write_text(text)
    assert call_json("show", folder, preexec_fn=limit_resources)["config"] == {}
    history, (warning,) = read_with_warnings(folder)
    assert f"config.{ending} is left out" in warning and cause in warning
    assert list(history["loss"].values) == [1.5] and warning in notes(history)


@pytest.mark.parametrize("name", ["config.yaml", "config.json"])
def test_a_config_at_the_limits_is_read(folder, name):
    for text in (nested(64), keys(100_000), f'{{"a": "{"x" * (2**22 - 9)}"}}'):
        assert config_from(folder, text, name) == json.loads(text)


def test_a_pipe_of_that_name_is_not_waited_for(folder):
    os.mkfifo(folder / "config.yaml")
    assert config_from(folder, '{"a": 1}', "params.json") == {"a": 1}


def test_libyaml_is_loaded_only_for_yaml(folder):
    code = "import steptally; steptally.read('.'); print(open('/proc/self/maps').read())"
    for name, is_loaded in [("config.json", False), ("hparams.yaml", True)]:
        (folder / name).write_text('{"a": 1}')
        maps = subprocess.check_output([sys.executable, "-c", code], cwd=folder, text=True)
        assert ("libyaml" in maps) == is_loaded


def test_without_libyaml_the_run_opens_and_the_note_names_the_package(folder, tmp_path):
    (folder / "hparams.yaml").write_text("lr: 0.5")
    (tmp_path / "libyaml-0.so.2").write_text("The loader stops at this one.")
    shown = call_json("show", folder, env=environment(LD_LIBRARY_PATH=str(tmp_path)))
    assert shown["config"] == {} and "install the package libyaml-0-2" in json.dumps(shown)
    assert "loss" in json.dumps(shown)

"""Secrets in a config stay in the run log, and out of all that is made from it."""

import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

import steptally
from support import program

HUB_TOKEN = "hf_" + "SECRET" * 6
CONFIG = {
    "hub_token": "SECRET",
    "db": {"password": 9876543, "uri": "postgresql://me:SECRET@db/runs?password=SECRET&ssl=1"},
    "credentials": {"user": {"name": "SECRET"}, "refresh": True},
    "stores": [{"bucket": "models", "AWSSecretKey": ["SECRET", {"a": "]"}]}, [{"token": "SECRET"}]],
    "commands": [f"login\n{HUB_TOKEN}", 'curl -d {"api_key": "a SECRET"} \\', "--eos_token=</s>"],
    "mix": {"https://me:9876543@data/a": 0.5},
    "argv": ["--hub_token", "SECRET", "--use_auth", "--sort_key", "size", "--password", 9876543],
    "job": "PGPASSWORD=SECRET train --wandb-api-key=SECRET --no-auth --token SECRET --lr 1",
    "printed": "Job(argv=['--api-key', 'SECRET', '--label_key', 'y'])",
    "options": [{"flag": "--token", "help": "text"}],
    "openai_key": "SECRET",
    "use_auth_token": None,
    "eos_token": "</s>",
    "max_tokens": 5,
    "loss_per_token": 1.5,
    "text_key": "content",
    "author": "Ada",
}
MASKED = {
    **CONFIG,
    "hub_token": "***",
    "db": {"password": "***", "uri": "postgresql://***@db/runs?password=***&ssl=1"},
    "credentials": {"user": {"name": "***"}, "refresh": True},
    "stores": [{"bucket": "models", "AWSSecretKey": "***"}, [{"token": "***"}]],
    "commands": ["login\n***", 'curl -d {"api_key": ***} \\', "--eos_token=</s>"],
    "mix": {"https://***@data/a": 0.5},
    "argv": ["--hub_token", "***", "--use_auth", "--sort_key", "size", "--password", "***"],
    "job": "PGPASSWORD=*** train --wandb-api-key=*** --no-auth --token *** --lr 1",
    "printed": "Job(argv=['--api-key', ***, '--label_key', 'y'])",
    "openai_key": "***",
}


class Keeper:
    config = None

    def log_metrics(self, metrics, step):
        pass

    def log_hyperparams(self, params):
        self.config = params


def as_given_to_a_sink(config, folder=None):
    sink = Keeper()
    steptally.Run(folder, sinks=[sink], config=config).close()
    return sink.config


def assert_clean(text):
    text = text if isinstance(text, str) else text.decode(errors="replace")
    assert not re.search("SECRET|9876543", text)
    assert "content" in text or "changed" in text


@pytest.fixture
def folder(tmp_path):
    """Of a run whose secrets have all changed."""
    before = json.loads(json.dumps(CONFIG).replace("SECRET", "SECRET0").replace("6543", "65430"))
    before["cut"] = "x" * 180 + " s3://me:SECRET" + "0" * 20 + "@bucket"
    before["long"] = ["y" * 300]
    with steptally.Run(tmp_path / "run", sinks=["tensorboard"], config=before) as run:
        run.log("loss", 1.0)
        run.commit()
        run.update_config({**CONFIG, "cut": {"a": 1}, "long": [{"cookie": "SECRET"}]})
        run.log("loss", 2.0)
    return tmp_path / "run"


@pytest.mark.parametrize("has_folder", [True, False])
def test_a_sink_gets_the_config_masked_at_any_depth(tmp_path, has_folder):
    assert as_given_to_a_sink(CONFIG, tmp_path if has_folder else None) == MASKED


def test_the_run_log_keeps_them_and_so_does_its_import(tmp_path):
    steptally.Run(tmp_path / "run", config=CONFIG).close()
    program.call("import", tmp_path / "run", tmp_path / "again")
    assert steptally.read(tmp_path / "again").config == CONFIG


def test_event_files_have_none(folder, tmp_path):
    program.call("export", folder, "--format", "tensorboard", "-o", tmp_path / "exported")
    for written in folder, tmp_path / "exported":
        (file,) = written.glob("*tfevents*")
        assert_clean(file.read_bytes())
        assert steptally.read(file).config["db"]["password"] == "***"


def test_mlflow_has_none(folder, mlflow_proxy, mlflow_server, mlflow_experiment):
    with steptally.Run(folder, sinks=["mlflow"]):
        pass
    assert_clean(b"".join(request.body for request in mlflow_proxy.requests))
    params = mlflow_server.only_run(mlflow_experiment).data.params
    assert (params["hub_token"], params["eos_token"]) == ("***", "</s>")


@pytest.mark.parametrize("command", ["show", "show --json"])
def test_the_program_shows_none(folder, command):
    assert_clean(program.call(*command.split(), folder).stdout)


def test_a_page_has_none(folder, tmp_path):
    program.call("report", folder, "-o", tmp_path / "page.html")
    assert_clean((tmp_path / "page.html").read_text())


def test_the_messages_of_config_events_have_none(folder):
    events = json.loads(program.call("show", "--json", folder).stdout)["events"]
    messages = {event["name"]: event["message"] for event in events}
    assert messages["hub_token"] == "hub_token changed"
    uri = json.dumps(MASKED["db"]["uri"])
    assert messages["db/uri"] == f"db/uri changed from {uri} to {uri}"
    assert messages["long"].endswith('yyy... to [{"cookie": "***"}]')
    assert messages["cut"].endswith(' s3://***..."')


def test_compare_shows_that_secrets_differ_but_not_how(tmp_path):
    for name in "ab":
        config = {"hub_token": "SECRET" + name, "api_key": "SECRET"}
        with steptally.Run(tmp_path / name, config=config) as run:
            run.log("loss", 1.0)
    shown = program.call("compare", tmp_path / "a", tmp_path / "b").stdout
    assert re.search(r"hub_token +\*\*\* +\*\*\*", shown)
    assert "api_key" not in shown
    assert "SECRET" not in program.call("compare", "--json", tmp_path / "a", tmp_path / "b").stdout


SECRET_NAMES = "wandb-api-key AWS_SECRET_ACCESS_KEY hub_token openai_key OpenAIKey PGPASSWORD auth"
OTHER_NAMES = "eos_token max_tokens sort_key label_key openai_tokens tokenizer author monkey"


@pytest.mark.parametrize("name", [*SECRET_NAMES.split(), *OTHER_NAMES.split()])
def test_a_name_means_the_same_as_a_key_in_a_text_and_as_a_flag(name):
    def config(value):
        texts = [f"{name}={value}", f"run --{name}={value} -v", f"run\n--{name} {value} -v"]
        return {name: value, "argv": [f"--{name}", value, "b"], "texts": texts, "text": texts[2]}

    assert as_given_to_a_sink(config("a")) == config("***" if name in SECRET_NAMES.split() else "a")


def texts_of(*parts):
    return st.lists(st.sampled_from(parts), min_size=1, max_size=7).map("".join)


@given(
    texts_of(
        *[
            "api",
            "API",
            "Key",
            "key",
            "KEYS",
            "token",
            "Token",
            "tokens",
            "eos",
            "hub",
            "auth",
            "or",
            "secret",
            "pwd",
            "my",
        ],
        *["connection", "String", "passw", "d", "_", "-", "2", "é"],
    )
)
def test_the_rule_for_names_is_that_of_a_regular_expression(name):
    words = " ".join(re.findall("[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)).lower()
    always = r"\b(secrets?|passw(or)?ds?|pwd|auth|(api|hub) ?(key|token)s?|connection string)\b"
    is_always = bool(re.search(always + r"|(secret|password|apikey)\b", words))
    is_token = words == "key" or (words.endswith("token") and not re.search(r"\beos token", words))
    given = as_given_to_a_sink({"text": {name: "a"}, "number": {name: 1}})
    assert given["text"][name] == ("***" if is_always or is_token else "a")
    assert given["number"][name] == ("***" if is_always else 1)


@given(
    texts_of(
        *["token=", 'secret":', "Sig", "=", "://", "@", "/", '"', "'", "\\", "&", "a", "é"],
        " ",
        "\n",
        "hf_" + "x" * 30,
    )
)
def test_the_rule_for_text_is_that_of_a_regular_expression_also_within_lists(text):
    expected = re.sub(
        r"(?<=://)[^/\s]+(?=@)|\bhf_[a-z0-9]{30,}"
        r"""|((?:token|secret|\bsig)(?:\s*=|["']\s*[=:])\s*)(?:"[^"]*"|'[^']*'|[^\s&,;)]+)""",
        lambda found: (found[1] or "") + "***",
        text,
        flags=re.IGNORECASE | re.ASCII,
    )
    assert as_given_to_a_sink({"a": text, "b": [text]}) == {"a": expected, "b": [expected]}

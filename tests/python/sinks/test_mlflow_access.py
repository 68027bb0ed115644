"""Reaching MLflow: the URI, credentials, TLS and redirects."""

import base64
import datetime
import ipaddress
import math
import ssl

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

import steptally
from support.mlflow_proxy import Proxy, Reply, refusal

PASSWORD = "hunter2/é@:"
QUOTED_PASSWORD = "hunter2%2F%C3%A9%40%3A"
BASIC = "Basic " + base64.b64encode(f"ada:{PASSWORD}".encode()).decode()


@pytest.fixture
def job(tmp_path, monkeypatch, mlflow_experiment):
    def job(sink="mlflow", **variables):
        for name, value in variables.items():
            monkeypatch.setenv(f"MLFLOW_{name}", str(value))
        with steptally.Run(tmp_path / "run", sinks=[sink]) as run:
            run.log("loss", 1.0)

    return job


@pytest.fixture
def only_warning(job):
    def only_warning(*arguments, **variables):
        with pytest.warns(steptally.Warning) as caught:
            job(*arguments, **variables)
        (warning,) = [item for item in caught if item.category is steptally.Warning]
        return str(warning.message)

    return only_warning


@pytest.fixture
def arrived(mlflow_server, mlflow_experiment):
    return lambda: mlflow_server.history(mlflow_server.only_run(mlflow_experiment), "loss")


def all_text(folder):
    files = [path for path in folder.rglob("*") if path.is_file()]
    return "".join(path.name + path.read_text("latin-1") for path in files)


@pytest.mark.parametrize(
    ("sink", "variables", "said"),
    [
        ("mlflow", {}, "MLFLOW_TRACKING_URI"),
        ("mlflow:", {}, "MLFLOW_TRACKING_URI"),
        ("mlflow:http://", {}, "no clear host"),
        ("mlflow:http://ada:hunter2/x@127.0.0.1:{port}", {}, "percent-encoded"),
        ("mlflow:{uri}", {"TRACKING_TOKEN": "hunter2\r\nX: 1"}, "MLFLOW_TRACKING_TOKEN holds"),
        ("mlflow:{uri}", {"WORKSPACE": "a\nb"}, "MLFLOW_WORKSPACE holds"),
        ("mlflow:{uri}", {"TRACKING_INSECURE_TLS": "yes"}, "true or false"),
        ("mlflow:{uri}", {"HTTP_REQUEST_TIMEOUT": "soon"}, "whole seconds"),
        (
            "mlflow:{uri}",
            {"TRACKING_INSECURE_TLS": "TRUE", "TRACKING_SERVER_CERT_PATH": "ca.pem"},
            "both set",
        ),
    ],
)
def test_bad_settings_are_refused_as_the_run_opens(
    job, mlflow_proxy, monkeypatch, tmp_path, sink, variables, said
):
    monkeypatch.delenv("MLFLOW_TRACKING_URI")
    with pytest.raises(ValueError, match=said) as raised:
        job(sink.format(uri=mlflow_proxy.uri, port=mlflow_proxy.port), **variables)
    assert "hunter2" not in str(raised.value)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("source", ["variables", "file", "URI", "token"])
def test_credentials_reach_the_server_and_not_the_folder(
    job, mlflow_proxy, arrived, tmp_path, source
):
    sink, variables = "mlflow", {"TRACKING_TOKEN": "hunter2-token"}
    if source == "variables":
        variables.update(TRACKING_USERNAME="ada", TRACKING_PASSWORD=PASSWORD)
    elif source == "URI":
        sink = f"mlflow:http://ada:{QUOTED_PASSWORD}@127.0.0.1:{mlflow_proxy.port}"
    elif source == "file":
        (tmp_path / ".mlflow").mkdir()
        (tmp_path / ".mlflow/credentials").write_text(
            "[other]\nmlflow_tracking_username = bob\n"
            f"[mlflow]\nmlflow_tracking_username = ada\nmlflow_tracking_password={PASSWORD}\n",
            "utf-8",
        )
    job(sink, **variables)
    expected = "Bearer hunter2-token" if source == "token" else BASIC
    assert {request.headers["Authorization"] for request in mlflow_proxy.requests} == {expected}
    assert arrived() == [(0, 1.0)]
    written = all_text(tmp_path / "run")
    assert "hunter2" not in written and BASIC.split()[1] not in written


def test_a_wrong_password_is_one_warning_and_the_right_one_delivers(
    job, only_warning, mlflow_proxy, arrived
):
    def guard(request):
        given = request.headers["Authorization"]
        if given == BASIC:
            return mlflow_proxy.forward(request)
        return refusal(401, "UNAUTHENTICATED", f"\x1b[2J{given} is not ada:hunter3")

    mlflow_proxy.handle = guard
    message = only_warning(TRACKING_USERNAME="ada", TRACKING_PASSWORD="hunter3")
    assert "401 (?[2JBasic *** is not ada:***)" in message
    assert "MLFLOW_TRACKING_PASSWORD" in message
    assert len(mlflow_proxy.requests) == 1
    job(TRACKING_PASSWORD=PASSWORD)
    assert arrived() == [(0, 1.0), (1, 1.0)]


def test_a_refused_host_name_is_explained(only_warning, mlflow_proxy):
    def as_named_host(request):
        request.headers.replace_header("Host", "node17:5000")
        return mlflow_proxy.forward(request)

    mlflow_proxy.handle = as_named_host
    assert "--allowed-hosts" in only_warning()


def test_the_workspace_goes_with_every_request(job, mlflow_proxy, arrived):
    workspaces = set()

    def strip_workspace(request):
        workspaces.add(request.headers["X-MLFLOW-WORKSPACE"])
        del request.headers["X-MLFLOW-WORKSPACE"]
        return mlflow_proxy.forward(request)

    mlflow_proxy.handle = strip_workspace
    job(WORKSPACE="team")
    assert workspaces == {"team"}


def redirect(proxy, target):
    def moved(request):
        return Reply(301, headers={"Location": target + request.path.removeprefix("/old")})

    proxy.inject(moved, lambda request: request.path.startswith("/old"), math.inf)
    return f"mlflow:{proxy.uri}/old"


def test_a_redirect_within_the_server_is_followed(job, mlflow_proxy, arrived):
    job(redirect(mlflow_proxy, ""))
    assert arrived() == [(0, 1.0)]


def test_a_redirect_to_another_server_is_refused(only_warning, mlflow_proxy, mlflow_server):
    with Proxy(mlflow_server.uri) as other:
        message = only_warning(redirect(mlflow_proxy, other.uri), TRACKING_TOKEN="hunter2")
    assert f"redirects to {other.uri}" in message
    assert not other.requests


def test_redirects_can_be_forbidden(only_warning, mlflow_proxy):
    assert "is false" in only_warning(redirect(mlflow_proxy, ""), ALLOW_HTTP_REDIRECTS="false")


def test_endless_redirects_are_one_warning(only_warning, mlflow_proxy):
    assert "more than 5 times" in only_warning(redirect(mlflow_proxy, "/old"))


def self_signed(path):
    """Writes a certificate for 127.0.0.1 and its key to one PEM file."""
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, path.stem)])
    now, day = datetime.datetime.now(datetime.timezone.utc), datetime.timedelta(days=1)
    address = x509.IPAddress(ipaddress.ip_address("127.0.0.1"))
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
        .add_extension(x509.SubjectAlternativeName([address]), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    private = key.private_bytes(
        pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    path.write_bytes(certificate.public_bytes(pem) + private)
    return path


@pytest.fixture
def tls(tmp_path):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(self_signed(tmp_path / "server.pem"))
    return context


def test_an_unknown_certificate_is_one_warning(only_warning, mlflow_server, tls):
    with Proxy(mlflow_server.uri, tls) as proxy:
        assert "MLFLOW_TRACKING_SERVER_CERT_PATH" in only_warning(f"mlflow:{proxy.uri}")
    assert not proxy.requests


def test_certificate_checks_can_be_turned_off(job, mlflow_server, tls, arrived):
    with Proxy(mlflow_server.uri, tls) as proxy:
        job(f"mlflow:{proxy.uri}", TRACKING_INSECURE_TLS="true")
    assert arrived() == [(0, 1.0)]


def test_both_sides_can_show_a_certificate(job, mlflow_server, tls, arrived, tmp_path):
    tls.verify_mode = ssl.CERT_REQUIRED
    tls.load_verify_locations(self_signed(tmp_path / "client.pem"))
    with Proxy(mlflow_server.uri, tls) as proxy:
        job(
            f"mlflow:{proxy.uri}",
            TRACKING_SERVER_CERT_PATH=tmp_path / "server.pem",
            TRACKING_CLIENT_CERT_PATH=tmp_path / "client.pem",
        )
    assert arrived() == [(0, 1.0)]


def test_an_authentication_plug_in_goes_through_mlflows_client(
    job, mlflow_proxy, arrived, monkeypatch
):
    from mlflow.tracking.request_auth.registry import _request_auth_provider_registry as registry

    class Signer:
        def get_name(self):
            return "signer"

        def get_auth(self):
            return self.sign

        def sign(self, request):
            request.headers["Authorization"] = "Signed"
            return request

    monkeypatch.setattr(registry, "_registry", [Signer()])
    job(TRACKING_AUTH="signer")
    assert {request.headers["Authorization"] for request in mlflow_proxy.requests} == {"Signed"}
    assert arrived() == [(0, 1.0)]

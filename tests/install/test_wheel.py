"""A wheel, built with gcc for the oldest Python."""

import platform
import re
import shutil
import signal
import zipfile

import pytest

from support.install import packages
from support.install.commands import compiler_warnings, needed_libraries, run
from support.install.machines import Machine
from support.install.packages import TRAINED, Environment
from support.interface.c import exported
from support.paths import ROOT

pytestmark = pytest.mark.timeout(1200)


@pytest.fixture(scope="module")
def oldest(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    environment = Environment(packages.base_environment("oldest"), folder)
    environment.build("wheel", packages.build_sdist(folder), "gcc")
    environment.pip("install", "--no-index", *folder.glob("*.whl"))
    return environment


@pytest.fixture(scope="module")
def extension(oldest):
    (path,) = oldest.folder.glob("env/lib/*/site-packages/steptally/_core.*.so")
    return path


def test_it_compiles_without_a_warning(oldest):
    assert compiler_warnings(oldest.build_output) == []


def test_a_run_is_logged_and_shown(oldest):
    assert oldest.train_and_show("run") == TRAINED


def test_it_is_for_the_oldest_python_that_the_project_admits(oldest):
    least = re.search(r'requires-python = ">=(.+)"', (ROOT / "pyproject.toml").read_text())[1]
    assert oldest.run(oldest.python, "--version").startswith(f"Python {least}.")


def test_the_framework_free_tests_pass(oldest):
    oldest.run_framework_free_tests()


def test_it_holds_the_package_the_stubs_and_the_program_once_and_nothing_else(oldest, extension):
    (wheel,) = oldest.folder.glob("*.whl")
    name = oldest.run(oldest.program, "--version").strip().replace(" ", "-")
    sources = [path for path in packages.project_files() if path.startswith("python/steptally/")]
    expected = [
        *(path.removeprefix("python/") for path in sources),
        f"steptally/{extension.name}",
        f"{name}.data/scripts/steptally",
        *(f"{name}.dist-info/{each}" for each in ("METADATA", "RECORD", "WHEEL")),
        f"{name}.dist-info/entry_points.txt",
        f"{name}.dist-info/licenses/LICENSE",
    ]
    assert {"steptally/py.typed", "steptally/_core.pyi"} < set(expected)
    with zipfile.ZipFile(wheel) as archive:
        files = [entry.filename for entry in archive.infolist() if not entry.is_dir()]
    assert sorted(files) == sorted(expected)


def test_it_links_nothing_but_glibc(oldest, extension):
    glibc = {"libc", "libm", "libdl", "libpthread", "ld-linux-x86-64", "ld-linux-aarch64"}
    for binary in (extension, oldest.program):
        assert {"libc"} <= needed_libraries(binary) <= glibc


def test_the_extension_exports_only_its_entry_point(extension):
    assert exported(extension) == {"PyInit__core"}


def test_it_runs_where_there_is_nothing_but_glibc(oldest, tmp_path):
    machine = Machine(tmp_path, ["libc6"], oldest.folder, oldest.base)
    assert not machine.has("libcurl*") and not machine.has("libjansson*")
    assert oldest.train_and_show("bare", *machine.launcher) == TRAINED


@pytest.mark.parametrize(
    ("present", "uri", "missing"),
    [
        ("libc6", "http://127.0.0.1:5000", "libjansson4"),
        ("libjansson4", "http://127.0.0.1:5000", "libcurl4"),
        ("libjansson4", "sqlite:///mlflow.db", "mlflow"),
    ],
)
def test_mlflow_names_the_package_that_is_missing(oldest, tmp_path, present, uri, missing):
    machine = Machine(tmp_path, [present], oldest.folder, oldest.base)
    code = f"import steptally; steptally.Run('remote', sinks=['mlflow:{uri}'])"
    output = machine.run(oldest.python, "-c", code, status=1)
    assert re.search(f"install.* {missing}", output.splitlines()[-1]), output


@pytest.mark.parametrize(("backend", "package"), [("mpi", "mpi4py"), ("torch", "torch")])
def test_a_back_end_names_the_package_that_is_missing(oldest, backend, package):
    code = f"import steptally; steptally.Run(backend='{backend}')"
    assert f"needs the package {package}" in oldest.run(oldest.python, "-c", code, status=1)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="needs an x86-64 processor")
def test_it_runs_on_a_processor_without_sse4_or_avx(oldest):
    old_processor = [shutil.which("qemu-x86_64"), "-cpu", "qemu64"]
    for instruction in ("crc32 %eax, %eax", "popcnt %eax, %eax", "vpxor %ymm0, %ymm0, %ymm0"):
        (oldest.folder / "new.c").write_text(f'int main(void) {{ __asm__("{instruction}"); }}')
        run("gcc", "new.c", "-o", "new", cwd=oldest.folder)
        oldest.run(*old_processor, "new", status=-signal.SIGILL)

    assert oldest.train_and_show("emulated", *old_processor) == TRAINED
    for file in ("metrics.csv", "metrics.jsonl"):
        assert "loss_step" in oldest.run(
            *old_processor, oldest.program, "plot", f"emulated/{file}", "loss_step"
        )

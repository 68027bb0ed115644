"""The sdist, on a machine with a C compiler, the oldest CMake and the oldest Python."""

import re
import shutil
import tarfile
from functools import partial

import pytest

from support.install import packages
from support.install.commands import compiler_warnings, documented, last_values
from support.install.machines import Machine
from support.install.packages import TRAINED, TRAINER

pytestmark = pytest.mark.timeout(1200)


@pytest.fixture(scope="module")
def machine(tmp_path_factory):
    machine = Machine(
        tmp_path_factory.mktemp("root"),
        ["gcc", "libc6-dev", "dash", "coreutils"],
        tmp_path_factory.mktemp("sdist"),
        packages.base_environment("oldest"),
    )
    for absent in ("curl.h", "jansson.h", "yaml.h", "mpi.h", "pkg-config", "cc1plus", "make"):
        assert not machine.has(absent)
    return machine


@pytest.fixture(scope="module")
def sdist(machine):
    return packages.build_sdist(machine.folder)


@pytest.fixture(scope="module")
def build_output(machine, sdist):
    """With no network, the build's tools are those of the base environment."""
    machine.run("python", "-m", "venv", "--without-pip", "--system-site-packages", "env")
    options = ["--verbose", "--no-index", "--no-build-isolation"]
    return machine.run("env/bin/python", "-m", "pip", "install", *options, sdist)


@pytest.fixture(scope="module")
def python(machine, build_output):
    return partial(machine.run, "env/bin/python")


def build_project(machine, name, commands, *options, status=0):
    """A CMake project with the C reference's first program. Gives what configuring printed."""
    folder = machine.folder / name
    folder.mkdir()
    (folder / "first.c").write_text(documented("c"))
    heading = "cmake_minimum_required(VERSION 3.18)\nproject(first C)\n"
    (folder / "CMakeLists.txt").write_text(heading + commands)
    output = machine.run(
        "cmake", "-S", name, "-B", name + "/build", "-G", "Ninja", *options, status=status
    )
    if status == 0:
        machine.run("cmake", "--build", f"{name}/build")
    return " ".join(output.split())


@pytest.fixture(scope="module")
def parent_project(machine, sdist):
    """Has steptally as a subdirectory, and installs it in `prefix`."""
    commands = f"""
        add_compile_options(-ffast-math)
        add_subdirectory(../{sdist.name.removesuffix(".tar.gz")} steptally)
        add_executable(first first.c)
        target_link_libraries(first PRIVATE steptally::static)
    """
    machine.run("cmake", "-E", "tar", "xf", sdist)
    output = build_project(machine, "parent", commands, "-DTALLY_INSTALL=ON", "-DTALLY_WERROR=ON")
    machine.run("cmake", "--install", "parent/build", "--prefix", "prefix")
    return output


def test_the_sdist_holds_the_projects_files_and_no_others(sdist):
    with tarfile.open(sdist) as archive:
        names = [member.name.partition("/")[2] for member in archive if member.isfile()]
    assert sorted(names) == sorted({"PKG-INFO", *packages.project_files()})


def test_it_compiles_without_a_warning(build_output):
    assert compiler_warnings(build_output) == []


def test_a_run_is_logged_and_shown(machine, python):
    python("-W", "error", shutil.copy(TRAINER, machine.folder), "run")
    assert last_values(partial(machine.run, "env/bin/steptally"), "run") == TRAINED


@pytest.mark.parametrize(
    ("uri", "missing"),
    [
        ("http://127.0.0.1:5000", "libcurl4-openssl-dev and libjansson-dev"),
        ("sqlite:///mlflow.db", "libjansson-dev"),
    ],
)
def test_mlflow_names_the_packages_to_build_with(python, uri, missing):
    code = f"import steptally; steptally.Run('remote', sinks=['mlflow:{uri}'])"
    assert re.search(f"install .*{missing}", python("-c", code, status=1))


def test_a_yaml_config_names_the_package_to_build_with(machine, python):
    (machine.folder / "other").mkdir()
    (machine.folder / "other/metrics.csv").write_text("step,loss\n0,1.5\n")
    (machine.folder / "other/hparams.yaml").write_text("lr: 0.25\n")
    output = python("-c", "import steptally; assert list(steptally.read('other')) == ['loss']")
    assert "install the package libyaml-dev" in output


def test_configuring_names_each_missing_package(parent_project):
    for package in ("libcurl4-openssl-dev", "libjansson-dev", "libyaml-dev", "libopenmpi-dev"):
        assert f"(install {package})" in parent_project


def test_a_project_with_steptally_as_a_subdirectory_logs_a_run(machine, parent_project):
    machine.run("parent/build/first")
    assert last_values(partial(machine.run, "prefix/bin/steptally"), "runs/first") == {
        "loss": 0.125
    }


def test_its_fast_math_does_not_hide_a_nan(machine, parent_project):
    (machine.folder / "nan.csv").write_text("step,loss\n0,1.5\n1,nan\n")
    assert last_values(partial(machine.run, "prefix/bin/steptally"), "nan.csv") == {"loss": "NaN"}


def test_the_documented_project_finds_what_it_installed(machine, parent_project):
    build_project(
        machine, "user", documented("cmake"), f"-DCMAKE_PREFIX_PATH={machine.folder}/prefix"
    )


def test_asking_for_mpi_names_the_package_to_build_with(machine, parent_project):
    commands = "find_package(steptally REQUIRED COMPONENTS mpi)"
    output = build_project(
        machine, "mpi", commands, f"-DCMAKE_PREFIX_PATH={machine.folder}/prefix", status=1
    )
    assert "install the package libopenmpi-dev" in output

"""`cmake --install` of a build with clang, moved afterwards, and programs that use it."""

import os
import shutil
from functools import partial

import pytest

from support.engines import mpirun
from support.install import packages
from support.install.commands import (
    EMPTY,
    cmake_build,
    compiler_warnings,
    documented,
    last_values,
    needed_libraries,
    run,
)
from support.interface.c import HEADERS, declared_functions, exported
from support.paths import ROOT

pytestmark = pytest.mark.timeout(1200)
CONSUMER = ROOT / "tests" / "install" / "consumer"
WARNINGS = ["-Wall", "-Wextra", "-Wpedantic", "-Werror"]
each_language = pytest.mark.parametrize("language", ["C", "CXX"])
each_linking = pytest.mark.parametrize("linking", ["shared", "static"])


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """Neither the source, nor the build, nor the place that it was installed in is left."""
    folder = tmp_path_factory.mktemp("cmake")
    source = packages.copy_project(folder / "source")
    options = ["-DCMAKE_C_COMPILER=clang", "-DCMAKE_INSTALL_LIBDIR=lib"]
    cmake_build(source, source / "build", *options)
    run("cmake", "--install", source / "build", "--prefix", "installed", cwd=folder)
    shutil.copy(source / "build" / "build.log", folder)
    shutil.rmtree(source)
    return (folder / "installed").rename(folder / "moved")


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    """By language, and by whether it uses MPI."""
    first = tmp_path_factory.mktemp("sources") / "first.c"
    first.write_text(documented("c"))
    return {
        "C": {False: first, True: ROOT / "examples" / "mpi_trainer.c"},
        "CXX": dict.fromkeys([False, True], CONSUMER / "trainer.cpp"),
    }


@pytest.fixture(scope="module", params=["C", "CXX"])
def consumer(request, prefix, sources, tmp_path_factory):
    folder = tmp_path_factory.mktemp("consumer") / request.param
    plain, with_mpi = sources[request.param].values()
    options = [f"-DLANGUAGE={request.param}", f"-DSOURCE={plain}", f"-DMPI_SOURCE={with_mpi}"]
    cmake_build(CONSUMER, folder, f"-DCMAKE_PREFIX_PATH={prefix}", *options)
    return folder


def check_program(program, prefix, folder, language, linking, with_mpi, **variables):
    ours = {"libsteptally", "libsteptally_mpi"} if with_mpi else {"libsteptally"}
    linked = {name for name in needed_libraries(program) if "steptally" in name}
    assert linked == (ours if linking == "shared" else set())

    launcher = mpirun(2) if with_mpi else []
    env = {"PATH": os.defpath, "HWLOC_COMPONENTS": "-gl", **variables}
    run(*launcher, program, "runs/first", cwd=folder, env=env)
    shown = last_values(partial(run, prefix / "bin/steptally", cwd=folder, env=EMPTY), "runs/first")
    if with_mpi and language == "C":
        assert shown["samples"] == 8 + 16
    else:
        assert shown == {"loss": 0.625 if with_mpi else 0.125}


@each_linking
@pytest.mark.parametrize("with_mpi", [False, True], ids=["serial", "mpi"])
def test_a_program_built_through_find_package_logs_a_run(
    prefix, consumer, tmp_path, linking, with_mpi
):
    program = consumer / (f"mpi_{linking}" if with_mpi else linking)
    check_program(program, prefix, tmp_path, consumer.name, linking, with_mpi)


@each_language
@each_linking
@pytest.mark.parametrize("with_mpi", [False, True], ids=["serial", "mpi"])
def test_a_program_built_through_pkg_config_logs_a_run(
    prefix, sources, tmp_path, language, linking, with_mpi
):
    compiler = {"C": ["gcc", "mpicc"], "CXX": ["g++", "mpicxx"]}[language][with_mpi]
    package = "steptally-mpi" if with_mpi else "steptally"
    pkg_config = partial(
        run, "pkg-config", cwd=tmp_path, env={"PKG_CONFIG_LIBDIR": prefix / "lib/pkgconfig"}
    )
    flags = pkg_config("--cflags", package).split() + (["-DWITH_MPI"] if with_mpi else [])
    if linking == "static":
        flags += ["-l:libsteptally_mpi.a"] if with_mpi else []
        flags += [
            "-l:libsteptally.a",
            "-Wl,--as-needed",
            *pkg_config("--static", "--libs", package).split(),
        ]
    else:
        flags += pkg_config("--libs", package).split()
    run(compiler, *WARNINGS, sources[language][with_mpi], *flags, cwd=tmp_path)
    check_program(
        tmp_path / "a.out",
        prefix,
        tmp_path,
        language,
        linking,
        with_mpi,
        LD_LIBRARY_PATH=prefix / "lib",
    )


def test_it_compiles_without_a_warning(prefix):
    assert compiler_warnings((prefix.parent / "build.log").read_text()) == []


def test_the_shared_libraries_export_only_the_public_functions(prefix):
    of_mpi = {"tally_mpi_connect", "tally_mpi_connect_sized"}
    assert exported(prefix / "lib/libsteptally_mpi.so") == of_mpi
    assert exported(prefix / "lib/libsteptally.so") == declared_functions() - of_mpi


def test_no_name_in_the_static_libraries_can_clash_with_a_programs_own(prefix):
    archives = ["libsteptally.a", "libsteptally_mpi.a"]
    listing = run(
        "nm", "--extern-only", "--defined-only", "--just-symbols", *archives, cwd=prefix / "lib"
    )
    assert "tally_log" in listing.split()
    assert [name for name in listing.split() if not name.lower().startswith("tally_")] == []


def test_only_the_public_headers_are_installed(prefix):
    installed = sorted(path.name for path in (prefix / "include" / "steptally").iterdir())
    assert installed == [header.name for header in HEADERS]


@pytest.mark.parametrize(
    "compiler",
    [
        "gcc -xc -std=c11",
        "clang -xc -std=c11",
        "g++ -xc++ -std=c++11",
        "g++ -xc++ -std=c++20",
        "clang++ -xc++ -std=c++11",
    ],
)
def test_each_header_compiles_alone_and_with_all_the_others(prefix, tmp_path, compiler):
    lines = {header.stem: f"#include <steptally/{header.name}>\n" for header in HEADERS}
    lines["all"] = "".join(lines.values())
    for name, text in lines.items():
        (tmp_path / name).write_text(text)
    env = {"PKG_CONFIG_PATH": prefix / "lib/pkgconfig"}
    flags = run("pkg-config", "--cflags", "steptally-mpi", "mpi-c", cwd=tmp_path, env=env).split()
    run(*compiler.split(), *WARNINGS, "-fsyntax-only", *flags, *lines, cwd=tmp_path)

"""A cross build for aarch64, run under qemu-user."""

import math
import os
import random
import struct
from functools import partial

import numpy as np
import pytest

from support.install.commands import cmake_build, compiler_warnings, last_values, run
from support.paths import NATIVE, ROOT
from support.windows import Windows

pytestmark = pytest.mark.timeout(1200)
LIBRARIES = ["libcmocka0", "libcmocka-dev", "libjansson4", "libyaml-0-2", "zlib1g"]


def unpack_arm64_packages(folder):
    """From the machine's apt sources, with lists of its own, so that the machine stays as it is."""
    (folder / "lists" / "partial").mkdir(parents=True)
    settings = {
        "APT::Architecture": "arm64",
        "APT::Architectures": "arm64",
        "Acquire::Languages": "none",
        "Dir::State::Lists": folder / "lists",
        "Dir::State::Status": os.devnull,
        "Dir::Cache": folder,
    }
    apt_get = ["apt-get", *(f"-o{name}={value}" for name, value in settings.items())]
    run(*apt_get, "update", cwd=folder)
    run(*apt_get, "download", *LIBRARIES, cwd=folder)
    for package in folder.glob("*.deb"):
        run("dpkg-deb", "--extract", package, ".", cwd=folder)
    # The cross compiler's glibc lacks iconv's modules. Only those are taken from this one.
    run(*apt_get, "download", "libc6", cwd=folder)
    run("dpkg-deb", "--extract", next(folder.glob("libc6_*.deb")), "libc6", cwd=folder)
    modules = "usr/lib/aarch64-linux-gnu/gconv"
    (folder / "libc6" / modules).rename(folder / modules)


@pytest.fixture(scope="module")
def libraries(tmp_path_factory):
    folder = tmp_path_factory.mktemp("arm64")
    unpack_arm64_packages(folder)
    return folder / "usr/lib/aarch64-linux-gnu"


@pytest.fixture(scope="module")
def qemu(libraries):
    of_zlib = libraries.parents[2] / "lib" / libraries.name
    variables = f"LD_LIBRARY_PATH={libraries}:{of_zlib},GCONV_PATH={libraries}/gconv"
    return ["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu", "-E", variables]


@pytest.fixture(scope="module")
def build(libraries, qemu, tmp_path_factory):
    folder = tmp_path_factory.mktemp("aarch64") / "build"
    settings = {
        "CMAKE_SYSTEM_NAME": "Linux",
        "CMAKE_SYSTEM_PROCESSOR": "aarch64",
        "CMAKE_C_COMPILER": "aarch64-linux-gnu-gcc",
        "CMAKE_CROSSCOMPILING_EMULATOR": ";".join(qemu),
        "CMAKE_DISABLE_FIND_PACKAGE_MPI": "ON",
        "TALLY_TESTS": "ON",
    }
    env = os.environ | {
        "PKG_CONFIG_LIBDIR": str(libraries / "pkgconfig"),
        "PKG_CONFIG_SYSROOT_DIR": str(libraries.parents[2]),
    }
    cmake_build(ROOT, folder, *(f"-D{name}={value}" for name, value in settings.items()), env=env)
    return folder


def test_it_compiles_without_a_warning(build):
    assert compiler_warnings((build / "build.log").read_text()) == []


def test_the_c_tests_pass(build):
    run("ctest", "--output-on-failure", "--no-tests=error", "-j", os.cpu_count(), cwd=build)


def draw(generator, spread):
    return math.ldexp(generator.uniform(-1, 1), generator.randint(-spread, spread))


def results_of(driver):
    """Every reducer's bits, over values and arrays of many magnitudes, on two merged ranks."""
    generator, windows, results = random.Random(1), Windows(*driver), []
    reducers = ("mean", "sum", "min", "max", "last", "std")
    for spread in (0, 3, 30, 120, 1023) * 20:
        windows.start(*reducers)
        for _ in range(20):
            windows.add(0, draw(generator, spread), abs(draw(generator, spread)))
            windows.add(0, generator.getrandbits(60) - 2**59, generator.randint(1, 99))
        values = np.array([draw(generator, min(spread, 120)) for _ in range(300)])
        windows.add_samples(1, values)
        windows.add_samples(1, values.astype("float32"), weights=abs(values[::-1]))
        windows.merge(2, 0)
        windows.merge(2, 1)
        results += [windows.result(window, name) for window in range(3) for name in reducers]

        windows.start("norm")
        windows.add_samples(0, abs(values), ids=[index % 7 for index in range(300)])
        results += [windows.result(0, "norm", order) for order in (1, 2, math.inf)]
    windows.close()
    return [struct.pack("d", result) for result in results]


def test_every_reducer_gives_the_same_bits_as_here(build, qemu):
    driver = "tests/window_driver"
    assert results_of([*qemu, build / driver]) == results_of([NATIVE / driver])


def test_each_machine_reads_the_same_run_from_what_either_logged(build, qemu, tmp_path):
    machines = {"here": ([], NATIVE), "there": (qemu, build)}
    shown = []
    for name, (launcher, folder) in machines.items():
        run(*launcher, folder / "examples/trainer", name, cwd=tmp_path)
    for launcher, folder in machines.values():
        program = partial(run, *launcher, folder / "cli/steptally", cwd=tmp_path)
        shown += [last_values(program, name) for name in machines]
    assert shown[0]["samples"] == 5 * 100 * 16
    assert shown == [shown[0]] * 4

"""A git URL, built with clang for the newest Python."""

import pytest

from support.install import packages
from support.install.commands import compiler_warnings, run
from support.install.packages import TRAINED, Environment

pytestmark = pytest.mark.timeout(1200)


@pytest.fixture(scope="module")
def newest(tmp_path_factory):
    repository = packages.copy_project(tmp_path_factory.mktemp("repository"))
    git = ["git", "-c", "user.name=test", "-c", "user.email=", "-c", "commit.gpgsign=false"]
    for command in (["init"], ["add", "."], ["commit", "--message", "A snapshot"]):
        run(*git, *command, cwd=repository)
    environment = Environment(packages.base_environment("newest"), tmp_path_factory.mktemp("git"))
    environment.build("install", f"git+{repository.as_uri()}", "clang")
    return environment


def test_it_compiles_without_a_warning(newest):
    assert compiler_warnings(newest.build_output) == []


def test_a_run_is_logged_and_shown(newest):
    assert newest.train_and_show("run") == TRAINED


def test_it_brings_no_other_package(newest):
    assert [line.partition("==")[0] for line in newest.pip("list", "--format=freeze").split()] == [
        "steptally"
    ]


def test_the_framework_free_tests_pass(newest):
    newest.run_framework_free_tests()

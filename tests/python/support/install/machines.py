"""Machines that have less than this one: some of its Debian packages, and nothing else of it."""

import os
import re
import shutil
from pathlib import Path

from support.install.commands import run


def with_dependencies(packages):
    """Those packages, and the installed ones that they cannot do without."""
    found, wanted = set(), set(packages)
    while wanted:
        found |= wanted
        fields = "${Depends},${Pre-Depends},"
        depends = run("dpkg-query", "--show", "--showformat", fields, *wanted, cwd="/")
        wanted = set(re.findall(r"(?:^|,) *([a-z0-9][a-z0-9.+-]+)", depends)) - found
    return found


def place(source, target):
    if source.is_symlink():
        return target.symlink_to(os.readlink(source))
    try:
        return os.link(source, target)
    except OSError:  # Another file system, or another user's file.
        return shutil.copy(source, target)


def sandbox(root, folder, borrowed):
    """The start of a command that runs in `root`, with no network but loopback. `folder` is all
    that it can write to, and `borrowed` it can read."""
    for mount_point in ("dev", "proc", "tmp", folder, borrowed):
        (root / str(mount_point).lstrip("/")).mkdir(parents=True, exist_ok=True)
    return [
        *(shutil.which("bwrap"), "--unshare-all", "--die-with-parent", "--ro-bind", root, "/"),
        *("--dev", "/dev", "--proc", "/proc", "--tmpfs", "/tmp"),
        *("--ro-bind", borrowed, borrowed, "--bind", folder, folder, "--chdir", folder),
        *("--clearenv", "--setenv", "PATH", f"/usr/bin:/bin:{borrowed}/bin"),
    ]


class Machine:
    def __init__(self, root, packages, folder, borrowed):
        (root / "usr").mkdir()
        for link in filter(Path.is_symlink, map(Path, ["/bin", "/lib", "/lib64", "/sbin"])):
            place(link, root / link.name)
            (root / os.readlink(link)).mkdir()
        for line in run("dpkg-query", "--listfiles", *with_dependencies(packages), cwd="/").split(
            "\n"
        ):
            source, target = Path(line), root / line[1:]
            if line.startswith("/") and source.is_file() and not os.path.lexists(target):
                target.parent.mkdir(parents=True, exist_ok=True)
                place(source, target)
        self.root, self.folder = root, folder
        self.launcher = sandbox(root, folder, borrowed)

    def run(self, *command, status=0):
        return run(*self.launcher, *command, cwd=self.folder, status=status)

    def has(self, pattern):
        return any(self.root.rglob(pattern))

"""Folders as ext4 images, since a guest cannot see this machine's files."""

from tests.lab.shell import SYSTEM_PATH, call
from tests.lab.toolchain import bundle, debian, programs
from tests.lab.toolchain.cache import cached

SIZE = "4G"  # Sparse.


def repository(system):
    return _image_of(debian.system(system) / "repo", f"the repository of {system}")


def bundled(system):
    return _image_of(bundle.bundle(system), f"the bundle of {system}")


def helm():
    return _image_of(programs.helm().parent, "Helm", programs.helm().parents[2].name)


def formatting(folder, image, size):
    """The command line that makes an image of a folder. The guest's kernel is left no tables to initialise."""
    options = "lazy_itable_init=0,lazy_journal_init=0"
    return ["mkfs.ext4", "-q", "-E", options, "-d", str(folder), str(image), size]


def _image_of(source, what, *recipe):
    def build(folder):
        call(*formatting(source, folder / "drive.img", SIZE), env={"PATH": SYSTEM_PATH})

    return cached("drive", (source.parent.name, source.name, *recipe), build, f"making a drive of {what}") / "drive.img"

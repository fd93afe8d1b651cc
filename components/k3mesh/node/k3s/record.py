"""A copy of the stack's record on the servers, for people who have a login and not the stack."""

from ..system import STATE, exclusive, read, write

FILE = STATE / "record"


def keep(text: str | None) -> None:
    with exclusive():
        if text is None:
            FILE.unlink(missing_ok=True)
        else:
            write(FILE, text)


def kept() -> str | None:
    return read(FILE)

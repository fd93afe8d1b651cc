"""How far this member's data goes, read from etcd's write-ahead log, since without a quorum etcd may not say."""

from collections.abc import Iterator

from .control import DATABASE

_STATE_RECORD = 3


def committed() -> int:
    """The index of the last write that it knows to be committed. A reset keeps exactly those."""
    for file in sorted((DATABASE / "etcd/member/wal").glob("*.wal"), reverse=True):
        states = [record.get(3, b"") for record in _records(file.read_bytes()) if record.get(1) == _STATE_RECORD]
        commits = [_fields(state).get(3) for state in states if isinstance(state, bytes)]
        if numbers := [commit for commit in commits if isinstance(commit, int)]:
            return numbers[-1]
    return 0


def _records(log: bytes) -> Iterator[dict[int, int | bytes]]:
    """Each follows its length in 7 bytes and its padding in one. A power cut may have torn the last."""
    at = 0
    while (length := int.from_bytes(log[at : at + 7], "little")) and at + 8 + length <= len(log):
        yield _fields(log[at + 8 : at + 8 + length])
        at += 8 + length + (log[at + 7] & 7)


def _fields(message: bytes) -> dict[int, int | bytes]:
    """Of a protocol buffer that holds only numbers and bytes."""
    fields: dict[int, int | bytes] = {}
    at = 0
    while at < len(message):
        tag, at = _number(message, at)
        value, at = _number(message, at)
        fields[tag >> 3], at = (message[at : at + value], at + value) if tag & 7 == 2 else (value, at)
    return fields


def _number(message: bytes, at: int) -> tuple[int, int]:
    value = 0
    for count, byte in enumerate(message[at : at + 10]):
        value |= (byte & 0x7F) << 7 * count
        if byte < 0x80:
            return value, at + count + 1
    return 0, len(message)

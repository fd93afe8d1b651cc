"""Room in the kernel's connection-tracking table, which a balancer uses only if its owner's firewall does."""

import os
from contextlib import suppress
from pathlib import Path

_SETTINGS = Path("/proc/sys/net/netfilter")
# A forwarded connection holds two entries for 120 s, so this is for 4,000 new ones a second.
_MOST_ENTRIES = 2**20
_ENTRY_BYTES = 400


def entries_for(memory_bytes: int) -> int:
    return min(_MOST_ENTRIES, memory_bytes // 8 // _ENTRY_BYTES)


def make_room() -> None:
    """Never lowers a limit. The module may be loaded at any time, and in a container the limit is not ours to set."""
    entries = entries_for(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    for name, least in (("nf_conntrack_max", entries), ("nf_conntrack_buckets", entries // 2)):
        with suppress(OSError):
            if int((_SETTINGS / name).read_text()) < least:
                (_SETTINGS / name).write_text(str(least))

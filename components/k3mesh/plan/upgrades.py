"""Which k3s release may follow which."""

from collections.abc import Collection

from k3mesh.spec.kubernetes_values import Version

# From this release of its minor version on, k3s has at least this etcd.
_ETCD_FROM = {
    "v1.32.0+k3s1": (3, 5, 0),
    "v1.32.11+k3s3": (3, 5, 26),
    "v1.33.0+k3s1": (3, 5, 0),
    "v1.33.7+k3s3": (3, 5, 26),
    "v1.33.11+k3s1": (3, 6, 0),
    "v1.33.13+k3s1": (3, 6, 12),
    "v1.34.0+k3s1": (3, 6, 0),
    "v1.34.9+k3s1": (3, 6, 12),
    "v1.35.0+k3s1": (3, 6, 0),
    "v1.35.6+k3s1": (3, 6, 12),
    "v1.36.0+k3s1": (3, 6, 0),
    "v1.36.2+k3s1": (3, 6, 12),
    "v1.37.0+k3s1": (3, 7, 0),
}
# What every member must run before this etcd, and a release that has it.
_STEP_BEFORE = {(3, 6): ((3, 5, 26), "v1.33.10+k3s1"), (3, 7): ((3, 6, 11), "v1.36.2+k3s1")}
_WAY_BACK = "Restore the version; or, to go back with the data of that time, run k3mesh restore --snapshot."


def _etcd(version: Version) -> tuple[int, int, int]:
    known = [etcd for release, etcd in _ETCD_FROM.items() if Version.parse(release) <= version]
    return known[-1] if known else (3, 5, 0)


def downgrade_fault(running: Collection[Version], wanted: Version) -> str | None:
    if not running:
        return None
    newest = max(running)
    if wanted[:2] < newest[:2]:
        return f"{wanted} is a downgrade from {newest}, and Kubernetes cannot go back a minor version. {_WAY_BACK}"
    if _etcd(wanted)[:2] < (etcd := _etcd(newest))[:2]:
        return f"{wanted} is a downgrade from {newest}, and cannot read the data of its etcd 3.{etcd[1]}. {_WAY_BACK}"
    return None


def upgrade_fault(running: Collection[Version], wanted: Version) -> str | None:
    if not running:
        return None
    oldest, etcd = min(running), _etcd(wanted)
    if wanted[:2] > (oldest.major, oldest.minor + 1):
        following = Version(oldest.major, oldest.minor + 1, 999, 1)
        step = _needed_step(oldest, following) or f"v{following.major}.{following.minor}"
        return f"{wanted} would skip a minor version from {oldest}. Upgrade to {step} first."
    # Once a member has made the change, the way out is for the others to follow.
    if _etcd(max(running))[:2] < etcd[:2] and (needed := _needed_step(oldest, wanted)):
        return (
            f"{wanted} brings etcd 3.{etcd[1]}, for which the etcd of {oldest} is too old: removed members could "
            f"return, or the quorum be lost. Upgrade to {needed} first."
        )
    return None


def _needed_step(running: Version, wanted: Version) -> str | None:
    least, release = _STEP_BEFORE.get(_etcd(wanted)[:2], ((0, 0, 0), ""))
    return release if _etcd(running) < least and Version.parse(release).minor <= running.minor + 1 else None

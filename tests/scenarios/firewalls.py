"""The rules of a host's own firewall, as its owner would list them."""

_LIST = """
if command -v ufw >/dev/null; then
    ufw status verbose && ufw show added
else
    firewall-cmd --list-all-zones && firewall-cmd --permanent --list-all-zones
fi
"""


def rules(site, *names):
    return {name: site.out(name, _LIST).splitlines() for name in names}


def await_firewalld(site, *names):
    for name in names:
        site.lab.sh(name, "systemctl start firewalld NetworkManager")

"""`GET /pricing`. Amounts are decimal strings; the owner of this project pays in euros, with 19% VAT."""

from decimal import Decimal

from .catalogue import SERVER_TYPES, SOLD_IN, ZONES

VAT_RATE = Decimal(19)
# A month, net, as of September 2026. Unlike at Hetzner, a type costs the same wherever it is sold.
_LISTED = """
    cx23 5.49 cx33 8.49 cx43 15.99 cx53 29.49 cax11 5.99 cax21 10.49 cax31 20.99 cax41 40.99
    cpx12 11.49 cpx22 19.49 cpx32 35.49 cpx42 69.49 cpx52 100.49 cpx62 129.99
    cpx11 17.49 cpx21 31.99 cpx31 62.49 cpx41 120.49 cpx51 237.99 ccx13 42.99 ccx23 85.99 ccx33 138.49 ccx63 853.49
""".split()  # noqa: SIM905
SERVERS = dict(zip(_LISTED[::2], _LISTED[1::2], strict=True))
PRIMARY_IPS = {"ipv4": "0.50", "ipv6": "0"}
# The price of IPv6, like those of what the double does not sell, is made up.
FLOATING_IPS = {"ipv4": "3.00", "ipv6": "1.00"}
_HOURS_A_MONTH = 624


def _price(net, parts=1):
    net = Decimal(net) / parts
    return {"net": f"{net:.10f}", "gross": f"{net * (1 + VAT_RATE / 100):.16f}"}


def _by_the_hour(location, net):
    return {"location": location, "price_hourly": _price(net, _HOURS_A_MONTH), "price_monthly": _price(net)}


def price_list():
    traffic = {"included_traffic": 20 * 2**40, "price_per_tb_traffic": _price(1)}
    return {
        "currency": "EUR",
        "vat_rate": f"{VAT_RATE:.6f}",
        "server_types": [
            {
                "id": one["id"],
                "name": one["name"],
                "prices": [_by_the_hour(location, SERVERS[one["name"]]) | traffic for location in SOLD_IN[one["name"]]],
            }
            for one in SERVER_TYPES
        ],
        "primary_ips": [
            {"type": family, "prices": [_by_the_hour(location, net) for location in ZONES]}
            for family, net in PRIMARY_IPS.items()
        ],
        "floating_ips": [
            {"type": family, "prices": [{"location": location, "price_monthly": _price(net)} for location in ZONES]}
            for family, net in FLOATING_IPS.items()
        ],
        "load_balancer_types": [],
        "image": {"price_per_gb_month": _price("0.01")},
        "volume": {"price_per_gb_month": _price("0.05")},
        "server_backup": {"percentage": "20.0000000000"},
    }

"""What a plan costs a month at Hetzner, from its price list."""

from collections import Counter
from dataclasses import dataclass
from decimal import Decimal

from pydantic import AliasChoices, Field

from k3mesh.plan.hetzner.machines import HetznerPlan
from k3mesh.plan.record import Record


class Price(Record):
    net: Decimal
    gross: Decimal


class _AtLocation(Record):
    location: str
    price_monthly: Price


class _Product(Record):
    name: str = Field(validation_alias=AliasChoices("name", "type"))
    prices: list[_AtLocation]


class PriceList(Record):
    """The part of the answer to `GET /pricing` that k3mesh buys from."""

    currency: str
    vat_rate: Decimal
    server_types: list[_Product]
    primary_ips: list[_Product]
    floating_ips: list[_Product]


@dataclass(frozen=True)
class Item:
    name: str
    location: str
    count: int
    each: Price | None
    """None if Hetzner lists no price for it there."""


@dataclass(frozen=True)
class Cost:
    currency: str
    vat_rate: Decimal
    items: list[Item]

    @property
    def total(self) -> Price:
        priced = [(item.count, item.each) for item in self.items if item.each]
        return Price(
            net=Decimal(sum(count * each.net for count, each in priced)),
            gross=Decimal(sum(count * each.gross for count, each in priced)),
        )


def monthly_cost(plan: HetznerPlan, prices: PriceList) -> Cost:
    shelves = {"VM": prices.server_types, "primary": prices.primary_ips, "floating": prices.floating_ips}
    listed = {
        (shelf, product.name, price.location): price.price_monthly
        for shelf, products in shelves.items()
        for product in products
        for price in product.prices
    }
    wanted = Counter(("VM", vm.type, vm.location) for vm in plan.vms.values())
    wanted.update(("primary", "ipv4", vm.location) for vm in plan.vms.values())
    wanted.update(("floating", family, plan.floating_ip_location or "") for family in plan.floating_ip_types)
    items = [
        Item(f"{shelf} {name.replace('ipv', 'IPv')}", location, count, listed.get((shelf, name, location)))
        for (shelf, name, location), count in wanted.items()
    ]
    return Cost(prices.currency, prices.vat_rate, items)

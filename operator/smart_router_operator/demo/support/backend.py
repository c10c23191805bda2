"""The shop's records, in memory. A real app has its databases and services here."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

Record = dict[str, Any]

PRODUCTS = (
    "tent", "sleeping bag", "camp stove", "headlamp", "rain jacket", "backpack", "water filter",
    "GPS watch", "camp chair", "down vest", "power bank", "hammock",
)  # fmt: skip
CITIES = ("Denver", "Portland", "Austin", "Boston", "Seattle", "Madison")


class UnknownRecordError(LookupError):
    pass


class Table:
    """Records under ids such as O-1001. Callers get copies."""

    def __init__(self, key: str, prefix: str) -> None:
        self.key = key
        self.prefix = prefix
        self._rows: dict[str, Record] = {}

    def __iter__(self) -> Iterator[Record]:
        return (dict(row) for row in self._rows.values())

    def add(self, **fields: Any) -> Record:
        new_id = f"{self.prefix}-{1001 + len(self._rows)}"
        self._rows[new_id] = {self.key: new_id, **fields}
        return self.get(new_id)

    def get(self, record_id: str, *fields: str) -> Record:
        """The whole record, or its id and the named fields."""
        if record_id not in self._rows:
            raise UnknownRecordError(f"There is no {self.key} {record_id}.")
        row = self._rows[record_id]
        return {name: row.get(name) for name in (self.key, *fields)} if fields else dict(row)

    def update(self, record_id: str, **fields: Any) -> Record:
        self._rows[record_id] = self.get(record_id) | fields
        return self.get(record_id, *fields)

    def find(self, **wanted: Any) -> list[Record]:
        """The first five matches."""
        return [dict(row) for row in self._rows.values() if wanted.items() <= row.items()][:5]

    def one(self, **wanted: Any) -> Record:
        if not (matches := self.find(**wanted)):
            raise UnknownRecordError(f"No {self.key} matches {wanted}.")
        return matches[0]


addresses = Table("address_id", "AD")
bookings = Table("booking_id", "B")
cards = Table("card_id", "PM")
claims = Table("claim_id", "CL")
customers = Table("customer_id", "C")
gift_cards = Table("gift_card_id", "G")
invoices = Table("invoice_id", "INV")
messages = Table("message_id", "M")
orders = Table("order_id", "O")
payments = Table("payment_id", "PAY")
products = Table("sku", "SKU")
recalls = Table("recall_id", "RC")
refunds = Table("refund_id", "RF")
repairs = Table("repair_id", "RP")
returns = Table("return_id", "R")
shipments = Table("tracking_number", "TRK")
stores = Table("store_id", "ST")
subscriptions = Table("subscription_id", "SUB")
tickets = Table("ticket_id", "T")
warranties = Table("warranty_id", "W")
TABLES = {name: table for name, table in globals().items() if isinstance(table, Table)}
stock: defaultdict[str, int] = defaultdict(lambda: 12)  # by SKU


def notify(about: str, subject: str) -> Record:
    """Queues an email to the customer whom a record belongs to."""
    return messages.add(about=about, subject=subject, status="queued")


def _add_customer(number: int) -> None:
    customer = customers.add(tier="member", points=number * 7, credit=0)
    owner = {"customer_id": customer["customer_id"]}
    addresses.add(**owner, city=CITIES[number % len(CITIES)], postcode=f"{80000 + number}")
    cards.add(**owner, last_four=f"{number:04}", expires="2028-05")
    subscriptions.add(**owner, plan="monthly", status="active", next_box="2027-01-15")
    tickets.add(**owner, summary="Question about a delivery", status="open")
    gift_cards.add(balance=25 + number % 4 * 25, status="active")
    for slot in range(2):
        _add_order(owner["customer_id"], f"SKU-{1001 + (number * 2 + slot) % len(PRODUCTS)}")


def _add_order(customer_id: str, sku: str) -> None:
    total = products.get(sku)["price"]
    order = orders.add(customer_id=customer_id, sku=sku, quantity=1, total=total, status="placed")
    order_id = order["order_id"]
    shipments.add(order_id=order_id, carrier="ground", status="in transit", due="2027-01-08")
    payments.add(order_id=order_id, amount=total, status="captured")
    invoices.add(order_id=order_id, total=total, tax=round(total * 0.08, 2))
    warranties.add(order_id=order_id, sku=sku, ends="2028-12-31")


def _seed() -> None:
    for number, name in enumerate(PRODUCTS):
        sku = products.add(name=name, price=39 + number * 20, grams=300 + number * 90)["sku"]
        recalls.add(sku=sku, batch="2611", hazard="A supplied battery can overheat.")
    for city in CITIES:
        stores.add(city=city, hours="9:00 to 19:00, closed on Sundays")
    for number in range(150):
        _add_customer(number)
    for order in list(orders)[::6]:
        returns.add(order_id=order["order_id"], reason="wrong size", status="received")
        repairs.add(order_id=order["order_id"], status="at the workshop", due="2027-01-20")


_seed()

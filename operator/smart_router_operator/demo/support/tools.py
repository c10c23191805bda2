"""Makes ordinary functions from tools.yaml. Nothing here knows of Smart Router."""

import inspect
from collections.abc import Callable
from importlib.resources import files
from typing import Any, Literal

import yaml

from .backend import (
    CITIES,
    TABLES,
    Record,
    bookings,
    claims,
    customers,
    notify,
    orders,
    payments,
    products,
    recalls,
    refunds,
    shipments,
    stock,
    stores,
    tickets,
    warranties,
)

Function = Callable[..., Record]

_DATA = yaml.safe_load(files(__package__).joinpath("tools.yaml").read_text(encoding="utf-8"))
_TYPES = {"str": str, "int": int, "bool": bool}
_COMPUTED: dict[str, Function] = {}


def tools_of(agent: str) -> list[Function]:
    return [_function(name, tool) for name, tool in _DATA[agent].items()]


def _function(name: str, tool: Record) -> Function:
    """With the name, docstring and signature from which ADK makes a declaration."""

    def run(**args: Any) -> Record:
        return _act(tool["action"], args) if "action" in tool else _COMPUTED[name](**args)

    takes = {each: _DATA["parameters"][each] for each in tool.get("takes", ())}
    explained = "".join(f"\n    {each}: {about['means']}" for each, about in takes.items())
    sections = tool["does"], explained and f"Args:{explained}", f"Returns:\n    {tool['returns']}"
    types = {each: _type_of(about) for each, about in takes.items()}
    parameters = [
        inspect.Parameter(each, inspect.Parameter.KEYWORD_ONLY, annotation=kind)
        for each, kind in types.items()
    ]
    run.__name__, run.__doc__ = name, "\n\n".join(filter(None, sections))
    run.__annotations__ = types | {"return": Record}
    vars(run)["__signature__"] = inspect.Signature(parameters, return_annotation=Record)
    return run


def _type_of(parameter: Record) -> Any:
    if "choices" in parameter:
        return Literal[tuple(parameter["choices"])]
    return _TYPES[parameter.get("type", "str")]


def _act(action: Record, args: Record) -> Record:
    given = {
        field: args[value[1:]] if str(value).startswith("$") else value
        for field, value in action.get("with", {}).items()
    }
    match action:
        case {"get": table}:
            return TABLES[table].get(args[TABLES[table].key], *action.get("fields", ())) | given
        case {"find": table}:
            return TABLES[table].one(**args)
        case {"list": table}:
            return {str(action.get("as", table)): TABLES[table].find(**args)}
        case {"update": table}:
            return TABLES[table].update(args[TABLES[table].key], **given)
        case {"add": table}:
            _known_ids(args)
            return TABLES[table].add(**given)
        case {"email": subject}:
            return notify(_known_ids(args)[0], subject)
    return dict(action["answer"])


def _known_ids(args: Record) -> list[str]:
    """Raises UnknownRecordError if one of the arguments' ids is of no record."""
    return [each.get(args[each.key])[each.key] for each in TABLES.values() if each.key in args]


def _computed(function: Function) -> Function:
    _COMPUTED[function.__name__] = function
    return function


@_computed
def reorder(order_id: str) -> Record:
    earlier = orders.get(order_id)
    return orders.add(sku=earlier["sku"], total=earlier["total"], status="placed")


@_computed
def report_lost_parcel(tracking_number: str) -> Record:
    return claims.add(parcel=shipments.get(tracking_number), kind="lost", status="open")


@_computed
def quote_shipping(country: str) -> Record:
    abroad = country not in ("US", "United States")
    return {"price": 24 if abroad else 6, "days": 9 if abroad else 3}


@_computed
def estimate_customs_duty(country: str, sku: str) -> Record:
    return {"country": country, "duty": round(products.get(sku)["price"] * 0.12, 2)}


@_computed
def check_return_eligibility(order_id: str) -> Record:
    return {"order_id": order_id, "eligible": orders.get(order_id)["status"] != "cancelled"}


@_computed
def search_products(product: str) -> Record:
    return {"products": [row for row in products if product.lower() in row["name"].lower()]}


@_computed
def check_stock(sku: str) -> Record:
    return {**products.get(sku, "name"), "units": stock[sku]}


@_computed
def notify_when_in_stock(sku: str, customer_id: str) -> Record:
    return notify(customers.get(customer_id)["customer_id"], f"{sku} is back in stock")


@_computed
def find_alternatives(sku: str) -> Record:
    price = products.get(sku)["price"]
    return {"products": [row for row in products if row["price"] < price][-2:]}


@_computed
def file_warranty_claim(warranty_id: str, note: str) -> Record:
    return claims.add(warranty=warranties.get(warranty_id), note=note, status="open")


@_computed
def quote_repair(sku: str) -> Record:
    return {"sku": sku, "price": round(products.get(sku)["price"] * 0.3)}


@_computed
def find_store(city: str) -> Record:
    return stores.get(stores.one(city=city)["store_id"], "city")


@_computed
def check_store_stock(store_id: str, sku: str) -> Record:
    return {**stores.get(store_id, "city"), "units": stock[sku] // len(CITIES)}


@_computed
def reserve_in_store(store_id: str, sku: str) -> Record:
    return bookings.add(store=stores.get(store_id, "city"), reserved=sku)


@_computed
def book_fitting(store_id: str, day: str) -> Record:
    return bookings.add(store=stores.get(store_id, "city"), kind="fitting", day=day)


@_computed
def rent_gear(store_id: str, sku: str, day: str) -> Record:
    return bookings.add(store=stores.get(store_id, "city"), rented=sku, day=day)


@_computed
def claim_missing_points(order_id: str) -> Record:
    return orders.update(order_id, points_credited=orders.get(order_id)["total"])


@_computed
def get_referral_code(customer_id: str) -> Record:
    return customers.update(customer_id, referral_code=f"FRIEND-{customer_id}")


@_computed
def request_callback(customer_id: str, day: str) -> Record:
    return tickets.add(**customers.get(customer_id, "tier"), callback=day)


@_computed
def register_for_recall(recall_id: str, order_id: str) -> Record:
    return orders.update(order_id, recall=recalls.get(recall_id)["recall_id"])


@_computed
def refund_payment(payment_id: str, reason: str) -> Record:
    return refunds.add(**payments.get(payment_id, "amount"), reason=reason, status="sent")


@_computed
def check_promo_code(promo_code: str) -> Record:
    return {"valid": promo_code.upper() in ("TRAIL10", "WINTER10"), "percent": 10}


@_computed
def request_price_match(order_id: str) -> Record:
    return claims.add(**orders.get(order_id, "total"), kind="price match", status="open")

"""An online shop: products with stock, orders and refunds. Prices are in whole euros."""


def find_customers(state, name: str):
    """Find customers by any part of their name."""
    return [customer for customer in state["customers"].values() if name.lower() in customer["name"].lower()]


def list_products(state):
    """List the products, with their SKU, price and stock."""
    return list(state["products"].values())


def list_orders(state, customer: str):
    """List the orders of a customer, such as C-1."""
    _find(state, "customers", customer)
    return [order for order in state["orders"].values() if order["customer"] == customer]


def get_order(state, id: str):
    """Read an order, such as O-101."""
    return _find(state, "orders", id)


def place_order(state, customer: str, sku: str, quantity: int):
    """Charge a customer and order a product to their address."""
    buyer, product = _find(state, "customers", customer), _find(state, "products", sku)
    if not 0 < quantity <= product["stock"]:
        raise ValueError(f"the quantity must be from 1 to {product['stock']}")
    product["stock"] -= quantity
    id = f"O-{101 + len(state['orders'])}"
    state["orders"][id] = {
        "id": id,
        "customer": customer,
        "items": {sku: quantity},
        "total": product["price"] * quantity,
        "status": "paid",
        "address": dict(buyer["address"]),
    }
    return state["orders"][id]


def cancel_order(state, id: str):
    """Cancel an order that has not shipped, and put its items back in stock."""
    order = _unshipped(state, id)
    order["status"] = "cancelled"
    for sku, quantity in order["items"].items():
        state["products"][sku]["stock"] += quantity
    return order


def set_address(state, id: str, street: str, city: str):
    """Change where an order that has not shipped will go."""
    order = _unshipped(state, id)
    order["address"] = {"street": street, "city": city}
    return order


def issue_refund(state, order: str, amount: int):
    """Pay back part or all of an order.

    Args:
        order: The id of the order.
        amount: In whole euros.
    """
    refunded = sum(refund["amount"] for refund in state["refunds"].values() if refund["order"] == order)
    left = get_order(state, order)["total"] - refunded
    if not 0 < amount <= left:
        raise ValueError(f"the amount must be from 1 to {left}")
    id = f"R-{1 + len(state['refunds'])}"
    state["refunds"][id] = {"id": id, "order": order, "amount": amount}
    return state["refunds"][id]


def _find(state, collection, id):
    if id not in state[collection]:
        raise LookupError(f"{id} is not among the {collection}")
    return state[collection][id]


def _unshipped(state, id):
    order = get_order(state, id)
    if order["status"] != "paid":
        raise ValueError(f"{id} is already {order['status']}")
    return order

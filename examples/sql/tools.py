from sqlalchemy import text


def get_order(db, order_id: int):
    """Look up an order."""
    return db.execute(text("SELECT * FROM orders WHERE id = :id"), {"id": order_id}).one()


def cancel_order(db, order_id: int):
    """Cancel an order, release its stock and refund it in full."""
    order = {"id": order_id}
    status = get_order(db, order_id).status
    if status == "cancelled":
        raise ValueError("the order is already cancelled")
    db.execute(text("UPDATE orders SET status = 'cancelled' WHERE id = :id"), order)
    db.execute(text("DELETE FROM reservations WHERE order_id = :id"), order)
    db.execute(text("INSERT INTO refunds SELECT id, total FROM orders WHERE id = :id"), order)
    return get_order(db, order_id)

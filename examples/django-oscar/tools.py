"""The agent's own tools. They use Oscar's models and Stripe's SDK, and know nothing of trialscope."""

import os
from collections.abc import Callable

import stripe
from jobs import mail_customer
from oscar.apps.order.models import Order

stripe.api_key = os.environ.get("STRIPE_KEY", "sk_test_example")
stripe.api_base = os.environ.get("STRIPE_URL", stripe.api_base)


def tools_for(customer: str) -> list[Callable[..., object]]:
    orders = Order.objects.filter(user__email=customer).order_by("number")

    def list_orders() -> list[dict[str, str]]:
        """List the customer's orders."""
        return [{"order": o.number, "status": o.status, "total": str(o.total_incl_tax)} for o in orders.all()]

    def refund_order(order: str) -> dict[str, str]:
        """Refund an order in full. The customer gets a mail about it."""
        found = orders.get(number=order)
        payment, amount = found.sources.get(), found.total_incl_tax
        refund = stripe.Refund.create(charge=payment.reference, amount=int(amount * 100))
        payment.refund(amount, reference=refund.id)
        found.set_status("Refunded")
        mail_customer.enqueue(customer, f"Refund for order {order}", f"We have refunded {amount}.")
        return {"refund": refund.id, "amount": str(amount)}

    def send_email(subject: str, text: str) -> str:
        """Send the customer a mail."""
        mail_customer.enqueue(customer, subject, text)
        return "queued"

    return [list_orders, refund_order, send_email]

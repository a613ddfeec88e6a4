"""Makes the database that each trial gets a copy of: two customers and three paid orders."""

import os
from decimal import Decimal

import django
from django.core.management import call_command

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "settings")
django.setup()

ORDERS = [("1001", "ann", "59.90"), ("1002", "ann", "8.10"), ("1003", "bob", "32.60")]


def main() -> None:
    from django.contrib.auth.models import User
    from django.utils import timezone
    from oscar.apps.order.models import Order
    from oscar.apps.payment.models import SourceType

    call_command("migrate", verbosity=0)
    card = SourceType.objects.create(name="Card")
    for number, name, price in ORDERS:
        user, _ = User.objects.get_or_create(username=name, email=f"{name}@example.com")
        totals = {"total_incl_tax": Decimal(price), "total_excl_tax": Decimal(price)}
        order = Order.objects.create(
            number=number, user=user, status="Paid", date_placed=timezone.now(), **totals
        )
        order.sources.create(source_type=card, reference=f"ch_{number}", amount_debited=Decimal(price))


main()

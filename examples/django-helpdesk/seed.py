"""Makes the database that each trial gets a copy of."""

import os

import django
from django.core.management import call_command

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "settings")
django.setup()


def main() -> None:
    from django.contrib.auth.models import User
    from helpdesk.models import Queue, Ticket
    from rest_framework.authtoken.models import Token

    call_command("migrate", verbosity=0)
    Token.objects.create(user=User.objects.create_superuser("agent"), key="example-token")
    queue = Queue.objects.create(title="Deliveries", slug="deliveries")
    for title in ("My parcel is late", "My parcel came damaged", "Wrong size"):
        Ticket.objects.create(queue=queue, title=title, submitter_email="customer@example.com")


main()

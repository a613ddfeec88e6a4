"""What the worker does after the agent has answered."""

from django.core.mail import send_mail
from django_tasks import task


@task()
def mail_customer(address: str, subject: str, text: str) -> None:
    send_mail(subject, text, None, [address])

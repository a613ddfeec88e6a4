"""A django-oscar shop. Its database, mail server and payment API come from variables."""

from os import environ

import oscar
from oscar.defaults import *  # noqa: F403

SECRET_KEY = "for-this-example-only"
ALLOWED_HOSTS = ["127.0.0.1"]
DATABASES = {
    "default": {
        "ENGINE": "django.db.backends.postgresql",
        "NAME": environ.get("DB_NAME", "shop"),
        "HOST": environ.get("DB_HOST", "localhost"),
        "PORT": environ.get("DB_PORT", "5432"),
        "USER": environ.get("DB_USER", "shop"),
        "PASSWORD": environ.get("DB_PASSWORD", ""),
    }
}
EMAIL_HOST, EMAIL_PORT = "127.0.0.1", int(environ.get("SMTP_PORT", "25"))
EMAIL_HOST_USER, EMAIL_HOST_PASSWORD = "shop", "for-this-example-only"
DEFAULT_FROM_EMAIL = "shop@example.com"
TASKS = {"default": {"BACKEND": "django_tasks_db.DatabaseBackend"}}

INSTALLED_APPS = [*oscar.INSTALLED_APPS, "django_tasks", "django_tasks_db"]
MIDDLEWARE = ["django.contrib.sessions.middleware.SessionMiddleware"]
HAYSTACK_CONNECTIONS = {"default": {"ENGINE": "haystack.backends.simple_backend.SimpleEngine"}}
SILENCED_SYSTEM_CHECKS = ["admin.E403", "admin.E408", "admin.E409"]
ROOT_URLCONF = "chat"
DEFAULT_AUTO_FIELD = "django.db.models.AutoField"
SITE_ID = 1
TIME_ZONE = "UTC"
STATIC_URL = "/static/"
OSCAR_INITIAL_ORDER_STATUS = "Paid"
OSCAR_ORDER_STATUS_PIPELINE = {"Paid": ["Shipped", "Refunded"], "Shipped": ["Refunded"], "Refunded": []}

"""A Django project that holds django-helpdesk and nothing else."""

import dj_database_url

SECRET_KEY = "for-this-example-only"
ALLOWED_HOSTS = ["127.0.0.1"]
DATABASES = {"default": dj_database_url.config(default="sqlite:///helpdesk.db")}
INSTALLED_APPS = [
    *(f"django.contrib.{name}" for name in ("auth", "contenttypes", "sessions", "sites", "humanize")),
    "rest_framework",
    "rest_framework.authtoken",
    "helpdesk",
]
ROOT_URLCONF = "urls"
SITE_ID = 1
TIME_ZONE = "UTC"
MEDIA_URL = "/media/"
EMAIL_BACKEND = "django.core.mail.backends.dummy.EmailBackend"
TEMPLATES = [{"BACKEND": "django.template.backends.django.DjangoTemplates", "APP_DIRS": True}]
REST_FRAMEWORK = {"DEFAULT_AUTHENTICATION_CLASSES": ["rest_framework.authentication.TokenAuthentication"]}
HELPDESK_TEAMS_MODE_ENABLED = False

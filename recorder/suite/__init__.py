"""Suites: the YAML file, its schema and its errors."""

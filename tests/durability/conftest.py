from tests.store.conftest import cli, store

__all__ = ["cli", "store"]

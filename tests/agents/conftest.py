from tests.running.conftest import shop

__all__ = ["shop"]

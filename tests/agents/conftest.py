from tests.trial.conftest import shop, timeout_when

__all__ = ["shop", "timeout_when"]

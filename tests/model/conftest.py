from tests.export.conftest import data, model

__all__ = ["data", "model"]

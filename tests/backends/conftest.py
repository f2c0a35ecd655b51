from tests.runtime.conftest import bundled, scene

__all__ = ["bundled", "scene"]

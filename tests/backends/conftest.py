from tests.backends.devices import device, machine, own_cache, real_gpu, stand_in_gpu
from tests.runtime.conftest import bundled, scene

__all__ = ["bundled", "device", "machine", "own_cache", "real_gpu", "scene", "stand_in_gpu"]

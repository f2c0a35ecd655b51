from tests.backends.devices import device, machine, own_cache, real_gpu, stand_in_gpu

__all__ = ["device", "machine", "own_cache", "real_gpu", "stand_in_gpu"]

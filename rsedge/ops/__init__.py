"""NMS, tiling, and the choice of input size."""

"""Reading images and rasters, and turning them into network inputs."""

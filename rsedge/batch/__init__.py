"""A whole archive, on many cores or machines, in steps that a crash does not undo."""

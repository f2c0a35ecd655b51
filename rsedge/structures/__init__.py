"""The plain data types that every layer shares."""

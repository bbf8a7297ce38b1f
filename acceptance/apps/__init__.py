"""The real applications. Each is a context manager that takes a folder and yields a `Site`."""

"""Public names that are on their way into `jsparse/__init__.py`."""

__all__: list[str] = []

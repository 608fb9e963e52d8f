"""The sections of the report on a grammar study."""

__all__: list[str] = []

"""Other programs' tables, turned into session files."""

__all__: list[str] = []

"""What all three packages share: errors, files, tables, seeding, options and figures."""

__all__: list[str] = []

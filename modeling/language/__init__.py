"""What tells a network its task: rule vectors, word counts and sentence encoders."""

__all__: list[str] = []

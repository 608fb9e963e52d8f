"""Sessions with a person: protocols, plans, the procedure, questionnaires and the lab's folder."""

__all__: list[str] = []

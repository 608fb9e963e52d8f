"""What a learner, human or network, is shown."""

from experiments.common.errors import InputError, InputWarning

__all__ = ["InputError", "InputWarning"]

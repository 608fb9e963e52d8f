"""Sessions: their schedules, their files, and simulated participants."""

from experiments.sessions._simulation import simulate_sessions
from experiments.sessions.importing.conversion import ImportSummary, import_sessions
from experiments.sessions.reader import read_questionnaires, read_sessions

__all__ = [
    "ImportSummary",
    "import_sessions",
    "read_questionnaires",
    "read_sessions",
    "simulate_sessions",
]

"""Run folders, devices and the execution of a run's units, here or on a cluster."""

from modeling.runs._slurm import Slurm, Submitted
from modeling.runs.estimate import Estimate

__all__ = ["Estimate", "Slurm", "Submitted"]

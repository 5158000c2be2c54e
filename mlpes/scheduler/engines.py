"""The places where tasks can run, and the names under which users give their settings."""

from mlpes.scheduler.local import Local
from mlpes.scheduler.slurm import Slurm

__all__ = ["ENGINE_ARGUMENTS", "Local", "Slurm"]

ENGINE_ARGUMENTS = {
    "cores": "cores",
    "threadsPerTask": "threads",
    "memoryPerTask": "memory",
    "nodeMemory": "node_memory",
    "timeLimit": "time_limit",
    "maxJobs": "max_jobs",
    "partition": "partition",
    "account": "account",
    "setup": "setup",
    "sbatchOptions": "options",
    "startupTime": "startup",
}

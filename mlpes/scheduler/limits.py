"""What a Slurm cluster allows one job: the length of its array, and the cores and memory of a node."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from mlpes.runtime.errors import InputError, MlpesError
from mlpes.scheduler import queue

_USUAL_ARRAY_LIMIT = 1001
_UNTRACKED = 1  # Slurm's RealMemory for a node whose memory was never configured.


class Node(NamedTuple):
    """What jobs can have of a node. `memory` is in MB, and None where Slurm does not keep track of it."""

    cores: int
    memory: int | None


def _show(subject: str, clusters: Sequence[str], *options: str, pauses: Sequence[float] = ()) -> str:
    where = [f"--clusters={name}" for name in clusters[:1] if name != "all"]
    return queue.call("scontrol", *where, "show", subject, *options, pauses=pauses)


def array_limit(clusters: Sequence[str] = (), pauses: Sequence[float] = queue.BRIEF) -> int:
    """The most elements that the cluster allows in one array."""
    configuration = _show("config", clusters, pauses=pauses)
    limits = re.findall(r"(?:MaxArraySize\s*=\s*|max_array_tasks=)(\d+)", configuration)
    if "0" in limits:
        raise MlpesError(
            "this cluster has job arrays turned off; run mlpes inside one job of your own instead"
        )
    return min(map(int, limits), default=_USUAL_ARRAY_LIMIT)


def _entries(subject: str, clusters: Sequence[str]) -> list[dict[str, str]]:
    lines = _show(subject, clusters, "--oneliner").splitlines()
    return [dict(re.findall(r"(\w+)=(\S*)", line)) for line in lines]


def partition_nodes(partitions: str | None, clusters: Sequence[str] = ()) -> list[Node]:
    """The nodes of these partitions (a,b), or of the default one. Empty where the cluster hides them."""
    try:
        if partitions is None:
            defaults = (entry for entry in _entries("partitions", clusters) if entry.get("Default") == "YES")
            partitions = ",".join(entry["PartitionName"] for entry in defaults)
        entries = _entries("nodes", clusters)
    except queue.Unreachable:
        raise
    except MlpesError:
        return []
    nodes = []
    for entry in entries:
        if "CPUTot" in entry and set(partitions.split(",")) & set(entry.get("Partitions", "").split(",")):
            memory = int(entry.get("RealMemory", _UNTRACKED)) - int(entry.get("MemSpecLimit", 0))
            cores = int(entry.get("CPUEfctv", entry["CPUTot"]))
            nodes.append(Node(cores, memory if memory > _UNTRACKED else None))
    return nodes


def smallest_node(nodes: Sequence[Node], cores: int, task_memory: int) -> Node:
    """The node of least memory that holds a job of `cores` and a task of `task_memory` MB.

    A job that is sized for it can run on all the others too.
    """
    wide = [node for node in nodes if node.cores >= cores]
    if not wide:
        most = max(node.cores for node in nodes)
        raise InputError(
            f"a job of {cores} cores outgrows the partition's nodes, which have at most {most}; "
            "give fewer cores or another partition"
        )
    roomy = [node for node in wide if node.memory is None or node.memory >= task_memory]
    if not roomy:
        most = max(node.memory or 0 for node in wide)
        raise InputError(
            f"a task of {task_memory:,} MB outgrows the partition's nodes, which have at most {most:,} MB; "
            "give less memory or another partition"
        )
    return min(roomy, key=lambda node: (node.memory is None, node.memory))

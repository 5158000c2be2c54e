"""The layout of MLatom's `.unf` files: a little-endian byte stream without record markers."""

import re
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from mlpes.krr.kernels import Kernel
from mlpes.runtime.errors import InputError

_GRADIENTS_FOLLOW = -9
_KERNELS = {
    "Gaussian": "gaussian", "Laplacian": "laplacian", "exponentia": "exponential", "Matern": "matern",
    "GaussianPe": "periodic", "GaussianDe": "decaying", "linear": "linear", "polynomial": "polynomial",
}  # fmt: skip
RETRAIN = "train it again with mlpes, from the same input file"


class _Stream:
    def __init__(self, data: bytes):
        self.data, self.position = data, 0

    def array(self, kind: Any, *shape: int) -> np.ndarray:
        kind, count = np.dtype(kind), int(np.prod(shape, dtype=object))
        if min(shape) < 0 or count * kind.itemsize > len(self.data) - self.position:
            raise InputError("this MLatom model is cut off or damaged")
        values = np.frombuffer(self.data, kind, count, self.position).reshape(shape).copy()
        self.position += values.nbytes
        if kind.kind == "f" and not np.isfinite(values).all():
            raise InputError("this MLatom model holds numbers that are not finite")
        return values

    def text(self, length: int) -> str:
        return self.array("u1", length).tobytes().decode("latin-1").strip()

    def integer(self) -> int:
        return int(self.array("<i4", 1)[0])

    def number(self) -> float:
        return float(self.array("<f8", 1)[0])

    @property
    def remaining(self) -> int:
        return len(self.data) - self.position


@dataclass(eq=False)
class Stored:
    """The fields of a file. `copies` equals `blocks` for the invariant kernel, and is 1 without it."""

    descriptor: str
    arrangement: str
    blocks: int = 1
    copies: int = 1
    groups: str = ""
    nuclei: str = ""
    permutations: np.ndarray | None = None
    x: np.ndarray = field(init=False)
    prior: float = 0.0
    kernel: Kernel = field(init=False)
    ridge: float | None = 0.0
    slope_ridge: float = 0.0
    weights: np.ndarray = field(init=False)
    gradient_weights: np.ndarray | None = None
    has_gradient: np.ndarray | None = None
    xyz: np.ndarray | None = None
    numbers: np.ndarray | None = None
    reference: np.ndarray | None = None


def parse_fields(data: bytes) -> Stored:
    """What the bytes of a file hold."""
    stream = _Stream(data)
    if stream.text(5) != "MLmod":
        raise InputError("not a model of MLatom")
    if (version := stream.text(6)) != "1.0":
        raise InputError(f"MLatom's model format {version!r} is not known; only 1.0 is")
    stored = _parse_descriptor(stream)
    stored.x = stream.array("<f8", stream.integer(), stream.integer())
    algorithm = stream.text(3)
    if (
        algorithm not in ("KRR", "KRm")
        or not stored.x.size
        or stored.blocks < 1
        or stored.x.shape[1] % stored.blocks
    ):
        raise InputError("this MLatom model is damaged, or not one of kernel ridge regression")
    if algorithm == "KRm":
        stream.text(256)
        stored.prior = stream.number()
    _parse_kernel(stream, stored)
    count = stream.integer()
    if count == _GRADIENTS_FOLLOW:
        _parse_gradients(stream, stored)
    else:
        stored.weights = stream.array("<f8", count)
    atoms = (stream.remaining - 4) // 28
    if stream.remaining and stream.integer() == atoms:
        stored.reference = stream.array("<f8", atoms, 3)
        stored.numbers = stream.array("<i4", atoms).astype(int)
    if stream.remaining or atoms == 0 or len(stored.weights) != len(stored.x):
        raise InputError(
            f"this MLatom model is cut off, or of a kind that mlpes cannot read (selectPerm); {RETRAIN}"
        )
    return stored


def _parse_descriptor(stream: _Stream) -> Stored:
    name = stream.text(10)
    stored = Stored(name[:2], name[2:].replace("xermuted", "permuted"))
    if name == "Xfpperminv":
        stored.copies = stored.blocks = stream.integer()
    elif name != "Xfpnumbers":
        if not re.fullmatch("(RE|ID|CM)(unsorted|sorted|[px]ermuted)", name):
            raise InputError(f"MLatom's descriptor {name!r} is not known")
        if name == "REsorted":
            raise InputError(f"MLatom does not store which atoms a sorted RE model sorts; {RETRAIN}")
    if stored.arrangement == "permuted":
        invariant, count = stream.integer(), stream.integer()
        stored.blocks, stored.copies = count, count if invariant else 1
        stored.groups, stored.nuclei = stream.text(256), stream.text(256)
        if name[2] == "x":
            stored.permutations = stream.array("<i4", count, stream.integer()).astype(int) - 1
    return stored


def _parse_kernel(stream: _Stream, stored: Stored) -> None:
    if (label := stream.text(10)) not in _KERNELS:
        raise InputError(f"MLatom's kernel {label!r} is not known")
    name = _KERNELS[label]
    before = {"decaying": ["sigmap", "period"], "periodic": ["period"]}.get(name, [])
    after = {"matern": ["nn", "sigma"], "polynomial": ["c", "degree"], "linear": []}.get(name, ["sigma"])
    values: dict[str, Any] = {
        key: stream.integer() if key in ("nn", "degree") else stream.number()
        for key in [*before, "lambda", *after]
    }
    stored.ridge = stored.slope_ridge = values.pop("lambda")
    if values.get("degree", 1) > 1000:
        raise InputError("this MLatom model is damaged")
    stored.kernel = Kernel(name, **values)


def _parse_gradients(stream: _Stream, stored: Stored) -> None:
    if (
        stored.kernel.name != "gaussian"
        or stored.descriptor != "RE"
        or (stored.arrangement == "permuted") != (stored.copies > 1)
    ):
        raise InputError(f"MLatom learns gradients correctly only with RE and the Gaussian kernel; {RETRAIN}")
    stored.slope_ridge = stream.number()
    count, _, values, _, slopes, _, atoms = stream.array("<i4", 7).tolist()
    if not 0 < atoms <= stored.x.shape[1] + 1:
        raise InputError("this MLatom model is damaged")
    atom = [("xyz", "<f8", 3), ("number", "<i4")]
    points = stream.array([("count", "<i4"), ("gradients", "<i4"), ("atoms", atom, atoms)], count)
    stored.xyz, stored.has_gradient = np.ascontiguousarray(points["atoms"]["xyz"]), points["gradients"] > 0
    if count != len(stored.x) or values not in (0, count) or slopes != 3 * atoms * stored.has_gradient.sum():
        raise InputError(f"this MLatom model is damaged, or lacks the gradients of some atoms; {RETRAIN}")
    stored.weights = stream.array("<f8", values) if values else np.zeros(count)
    stored.ridge = stored.ridge if values else None
    stored.gradient_weights = np.zeros((count, 3 * atoms))
    stored.gradient_weights[stored.has_gradient] = stream.array("<f8", slopes // (3 * atoms), 3 * atoms)

"""Stand-ins for quantum chemistry, and helpers to run mlpes as a process.

The calculators note every energy that they finish in the file TOY_LOG, after a pause of TOY_PAUSE seconds.
"""

import os
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

import numpy as np

EV = 8065.543937349  # cm-1
HARTREE = 219474.6313632
NUMBERS = np.array([8, 1, 1])
CHARGES = np.array([-0.66, 0.33, 0.33])
WATER = "O 0 0 0\nH 0 0.8 0.6\nH 0 -0.85 0.55"


def water_energy(xyz, refinement=0.0):
    """cm-1: two Morse bonds of 0.96 Angstrom and a bend about 104.5 degrees, coupled."""
    bonds = xyz[..., 1:, :] - xyz[..., :1, :]
    lengths = np.linalg.norm(bonds, axis=-1)
    morse = 1 - np.exp(-2.2 * (lengths - 0.96))
    bend = np.sum(bonds[..., 0, :] * bonds[..., 1, :], axis=-1) / lengths.prod(axis=-1) - np.cos(
        np.radians(104.5)
    )
    plain = (
        44000 * np.sum(morse**2, axis=-1)
        + 19000 * bend**2
        + 30000 * bend**4
        - 3000 * bend * morse.sum(axis=-1)
    )
    return plain + refinement * (600 * morse.sum(axis=-1) - 900 * bend**2 + 500 * morse.prod(axis=-1))


def water_dipole(xyz, flux=0.0):
    """e*Angstrom."""
    bonds = xyz[..., 1:, :] - xyz[..., :1, :]
    moved = flux * np.tanh(np.linalg.norm(bonds, axis=-1, keepdims=True) - 0.96)
    return CHARGES @ xyz + np.sum(moved * bonds, axis=-2)


def water_geometries(count, seed=0, spread=0.08):
    minimum = np.array([[0, 0, 0], [0, 0.759, 0.588], [0, -0.759, 0.588]])
    return minimum + spread * np.random.default_rng(seed).standard_normal((count, 3, 3))


class Water:
    """An ASE calculator that fails where the first bond is longer than `fails_beyond`."""

    def __init__(self, refinement=0.0, fails_beyond=9.0, crashes_beyond=9.0):
        self.refinement, self.fails_beyond, self.crashes_beyond = refinement, fails_beyond, crashes_beyond

    def get_potential_energy(self, atoms):
        print("calculators may print what they like")
        length = np.linalg.norm(atoms.positions[1] - atoms.positions[0])
        if length > self.crashes_beyond:
            os._exit(9)
        if length > self.fails_beyond:
            raise RuntimeError("SCF not converged")
        time.sleep(float(os.environ.get("TOY_PAUSE", "0")))
        if "TOY_LOG" in os.environ:
            with open(os.environ["TOY_LOG"], "a") as log:
                log.write(f"{self.refinement} {atoms.positions.tolist()}\n")
        return water_energy(atoms.positions, self.refinement) / EV - 2000


class PolarWater(Water):
    """The same with point charges, of which `flux` e per Angstrom moves along a bond as it stretches."""

    def __init__(self, flux=0.0, **others):
        super().__init__(**others)
        self.flux = flux

    def get_dipole_moment(self, atoms):
        return water_dipole(atoms.positions, self.flux)


CALCULATOR, POLAR = f"{__file__}:Water", f"{__file__}:PolarWater"


def logged(path):
    """How often each calculation was made."""
    return Counter(Path(path).read_text().splitlines()) if Path(path).exists() else Counter()


# A background job inherits an ignored SIGINT, and Python then leaves it so. At a terminal it is handled.
_AS_AT_A_TERMINAL = (
    "import signal, sys; signal.signal(signal.SIGINT, signal.default_int_handler); "
    "from mlpes.cli.main import main; sys.exit(main())"
)


def start_mlpes(*arguments, prefix=(), **options):
    command = [*prefix, sys.executable, "-c", _AS_AT_A_TERMINAL]
    return subprocess.Popen(
        [*command, *map(str, arguments)],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        **options,
    )


def wait_for(condition, process=None):
    """Wait until `condition()` holds, or `process` has ended."""
    for _ in range(20_000):
        if condition() or (process and process.poll() is not None):
            return
        time.sleep(0.005)
    raise AssertionError("waited in vain")


def campaign_text(rest):
    geometry = "".join(f"  {line}\n" for line in WATER.splitlines())
    return f"""geometry: |
{geometry}grid: {{points: 400, maxEnergy: 20000}}
methods:
  - calculator: "{CALCULATOR}"
    points: 30
  - calculator: "{CALCULATOR}"
    parameters: {{refinement: 1}}
    points: 12
{rest}
"""

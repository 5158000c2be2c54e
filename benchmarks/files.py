"""Reading and writing the CH3Cl grid beside ASE, and the same grid repeated to a million geometries.

Usage: python benchmarks/files.py
"""

import gzip
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import ase.io

import mlpes
from mlpes.geometry.exchanges import find_symmetry
from mlpes.molecules.writing import write_gradients, write_values, write_xyz

GRID = Path(mlpes.__file__).parent / "data" / "ch3cl.xyz.gz"
LARGE = """
import sys, time, mlpes
start = time.perf_counter()
data = mlpes.read(sys.argv[1], key="mp2")
peak = next(int(line.split()[1]) for line in open("/proc/self/status") if line.startswith("VmHWM")) / 1e3
print(f"read {len(data):,} geometries: {time.perf_counter() - start:.2f} s, {peak:.0f} MB")
"""


def report(name, work, repeats=3):
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - start)
    print(f"{name}: {min(times):.3f} s", flush=True)
    return result


def main(folder):
    plain, out = folder / "grid.xyz", folder / "out.xyz"
    plain.write_bytes(gzip.decompress(GRID.read_bytes()))
    data = report("read, gzipped", lambda: mlpes.read(GRID, key="mp2"))
    report("read, plain", lambda: mlpes.read(plain, key="mp2"))
    images = report("ase.io.read, plain", lambda: ase.io.read(plain, ":"), 1)
    assert (data.xyz == [atoms.positions for atoms in images]).all()
    report("write geometries", lambda: write_xyz(out, data.numbers, data.xyz))
    report("ase.io.write", lambda: ase.io.write(out, images, format="xyz"), 1)
    report("write values", lambda: write_values(out, data.energies))
    report("write gradients", lambda: write_gradients(out, data.xyz))
    report("find symmetry", lambda: find_symmetry(data.numbers, data.xyz))
    out.write_bytes(plain.read_bytes() * 23)
    subprocess.run([sys.executable, "-c", LARGE, out], check=True)


if __name__ == "__main__":
    with TemporaryDirectory() as temporary:
        main(Path(temporary))

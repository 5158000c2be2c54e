import signal

import ase.io
import numpy as np
import pytest
from ase import Atoms, units

from mlpes.cli.main import main
from mlpes.molecules.elements import isotope_masses
from mlpes.molecules.writing import write_xyz
from mlpes.simulation.dynamics import Andersen, NoseHoover, random_velocities, run_dynamics
from mlpes.simulation.harmonic import normal_modes
from mlpes.simulation.optimising import optimise


def joined(segments, name):
    return np.concatenate([getattr(segment, name) for segment in segments])


def test_random_velocities_have_the_temperature_and_no_momentum(pyramid):
    masses = isotope_masses([7, 1, 1, 1])
    atoms = Atoms("NH3", pyramid(-0.3), masses=masses)
    atoms.set_velocities(random_velocities(atoms.positions, masses, 500) / units.fs)
    assert atoms.get_kinetic_energy() == pytest.approx(3 * units.kB * 500)
    np.testing.assert_allclose([atoms.get_momenta().sum(0), atoms.get_angular_momentum()], 0, atol=1e-12)


def test_isotopes_by_name_move_as_their_masses_do(ammonia, pyramid):
    ends = []
    for masses in ("15N,D,H,T", [15.0001089, 2.0141018, 1.0078250, 3.0160493]):
        velocities = random_velocities(pyramid(-0.3), masses, 500)
        (segment,) = run_dynamics(ammonia, pyramid(-0.3), velocities, 0.5, 10, masses=masses)
        assert segment.temperatures[0] == pytest.approx(500)
        ends.append(segment.xyz[-1])
    np.testing.assert_allclose(*ends, atol=1e-7)


def test_a_normal_mode_returns_after_its_period(ammonia):
    modes = normal_modes(ammonia, optimise(ammonia, ammonia.reference).xyz)
    period, kick = 1 / (modes.wavenumbers[0] * 2.99792458e-5), 1e-4 * modes.displacements[0]
    (segment,) = run_dynamics(ammonia, modes.xyz, kick, period / 400, 400, stride=200)
    np.testing.assert_allclose(segment.velocities, [kick, -kick, kick], atol=1e-6)


@pytest.mark.parametrize("thermostat", [Andersen(400, 0.05), NoseHoover(400, substeps=1)])
def test_thermostats_reach_their_temperature(ammonia, pyramid, thermostat):
    velocities = random_velocities(pyramid(-0.3), isotope_masses(ammonia.numbers), 100)
    segments = list(run_dynamics(ammonia, pyramid(-0.3), velocities, 0.7, 5000, thermostat))
    assert joined(segments, "temperatures")[300:].mean() == pytest.approx(400, rel=0.1)
    assert joined(segments, "potential")[300:].mean() == pytest.approx(3 * units.kB * 400, rel=0.25)


@pytest.fixture
def start(tmp_path, monkeypatch, ammonia, pyramid):
    monkeypatch.chdir(tmp_path)
    ammonia.save("model.npz")
    write_xyz("start.xyz", [1, 7, 1, 1], pyramid(-0.3)[[1, 0, 2, 3]])
    return ["MD", "MLmodelIn=model.npz", "initXYZ=start.xyz", "trun=60"]


def test_a_run_conserves_energy_and_repeats_from_its_velocities(start):
    assert main([*start, "initConditions=random", "randomSeed=3", "initVXYZout=v.vxyz"]) == 0
    images, total = ase.io.read("traj.xyz", ":"), np.loadtxt("traj.etot")
    assert len(images) == 601 and images[-1].info["time"] == 60 and images[0].get_chemical_symbols()[1] == "N"
    assert np.ptp(total) < 2e-3 * np.loadtxt("traj.ekin")[0] and np.loadtxt("traj.temp")[0] == pytest.approx(
        300
    )
    np.testing.assert_allclose(
        [atoms.get_potential_energy() for atoms in images], np.loadtxt("traj.epot"), atol=1e-9
    )
    assert main([*start, "initVXYZ=v.vxyz", "trajTextOut=again", "trajStride=100"]) == 0
    np.testing.assert_allclose(ase.io.read("again.xyz").positions, images[-1].positions, atol=1e-6)
    assert main(start) == 1  # The trajectory exists.


def test_an_interrupted_run_keeps_its_frames(start, monkeypatch):
    monkeypatch.setattr("mlpes.surface.model.Surface.outside", lambda *_: signal.raise_signal(signal.SIGTERM))
    assert main([*start, "trun=2"]) == 130
    assert len(np.loadtxt("traj.epot")) == 21


def test_a_run_that_overflows_keeps_its_frames(start, monkeypatch, capsys):
    steps = iter(range(501, -1, -1))

    def step(self):
        self.atoms.positions *= 1 if next(steps) else np.nan
        self.atoms.get_forces()

    monkeypatch.setattr("ase.md.verlet.VelocityVerlet.step", step)
    assert main(start) == 1 and "blew up" in capsys.readouterr().err
    assert len(np.loadtxt("traj.epot")) == 500


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("thermostat=andersen", "needs ensemble=NVT"),
        ("initConditions=user-defined", "needs initVXYZ"),
        ("dt=1000", "between 1 and"),
        ("dt=1e-6", "raise trajStride"),
        ("dt=8 trun=2000", "the time step is too long"),
    ],
)
def test_refusals(start, capsys, arguments, message):
    assert main([*start, *arguments.split()]) == 1
    assert message in capsys.readouterr().err

import ase.io
import numpy as np
import pytest
from ase import Atoms, units
from ase.md.verlet import VelocityVerlet
from ase.optimize import BFGS
from toy_surfaces import SHAPES, differences, springs, toy_data

import mlpes
from mlpes.runtime.errors import InputError

NUMBERS, MINIMUM = map(np.array, SHAPES["formaldehyde"])


@pytest.fixture(scope="module")
def model():
    return mlpes.fit(toy_data("formaldehyde", 40, gradients=True))


def molecule(model, order=slice(None)):
    return Atoms(
        NUMBERS[order],
        toy_data("formaldehyde", 1, 5, spread=0.03).xyz[0][order],
        calculator=mlpes.Calculator(model),
    )


@pytest.mark.parametrize("order", [[0, 1, 2, 3], [3, 0, 2, 1]])
def test_results_are_in_ases_units_and_the_atoms_own_order(model, order):
    atoms, back = molecule(model, order), np.argsort(order)
    energy, gradient = springs("formaldehyde", atoms.positions[None, back])
    assert atoms.get_potential_energy() == pytest.approx((energy[0] - 1) * units.Hartree, abs=1e-3)
    np.testing.assert_allclose(atoms.get_forces(), -gradient[0, order] * units.Hartree, atol=0.01)
    exact = differences(lambda xyz: springs("formaldehyde", xyz[:, back])[1][:, order], atoms.positions)
    np.testing.assert_allclose(atoms.calc.get_hessian(atoms), exact * units.Hartree, atol=0.3)
    assert 0 < atoms.calc.get_uncertainty(atoms) < 0.01


def test_bfgs_finds_the_minimum_and_writes_a_trajectory(model, tmp_path):
    atoms = molecule(model)
    with BFGS(atoms, logfile=None, trajectory=tmp_path / "path.traj") as optimiser:
        assert optimiser.run(fmax=1e-3)
    np.testing.assert_allclose(
        atoms.get_all_distances(), Atoms(NUMBERS, MINIMUM).get_all_distances(), atol=2e-3
    )
    assert ase.io.read(tmp_path / "path.traj").get_potential_energy() == atoms.get_potential_energy()


def test_velocity_verlet_conserves_energy(model):
    atoms = molecule(model)
    dynamics, totals, kinetic = VelocityVerlet(atoms, 0.1 * units.fs), [], []
    dynamics.attach(
        lambda: (totals.append(atoms.get_total_energy()), kinetic.append(atoms.get_kinetic_energy()))
    )
    dynamics.run(500)
    assert np.ptp(totals) < 0.005 * max(kinetic)


def test_changes_in_place_are_noticed_and_others_refused(model):
    atoms = molecule(model)
    before = atoms.get_potential_energy()
    atoms.positions[1, 2] += 0.01
    assert atoms.get_potential_energy() != before
    atoms.numbers[1] = 16
    with pytest.raises(InputError, match="the model is for"):
        atoms.get_potential_energy()
    atoms.numbers[1], atoms.pbc = 8, True
    with pytest.raises(InputError, match="periodic"):
        atoms.get_forces()

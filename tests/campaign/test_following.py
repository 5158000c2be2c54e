"""Levels carried from one round's surface to the next."""

import numpy as np
import pytest
from toy_chemistry import HARTREE, NUMBERS, water_energy, water_geometries

import mlpes
from mlpes.campaign.following import FollowedLevels


@pytest.mark.filterwarnings("ignore:the surface limits")
def test_followed_levels_move_as_those_of_a_new_solution_do():
    xyz = water_geometries(150)

    def fitted(stiffer):
        energies = water_energy(xyz) * (1 + stiffer) / HARTREE
        return mlpes.fit(mlpes.Dataset(NUMBERS, xyz, energies), kernel="matern", prior="mean")

    before, after, far = fitted(0), fitted(0.001), fitted(0.05)
    old, new = (mlpes.vibrational_levels(one, 2000, extrapolate=True) for one in (before, after))
    followed = FollowedLevels.of(old, before, seed=0)
    moves = np.append(new.zero_point - old.zero_point, (new.energies - old.energies)[1:])
    assert moves.min() > 0.5
    assert followed.on(after).values - followed.values == pytest.approx(moves, abs=0.1)
    assert not followed.on(far).hold_for(far)

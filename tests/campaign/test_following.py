"""Levels carried from one round's surface to the next."""

import numpy as np
import pytest
from toy_chemistry import NUMBERS, water_energy, water_geometries

import mlpes
from mlpes.campaign.following import FollowedLevels
from mlpes.geometry.function import FunctionPotential


def test_followed_levels_move_as_those_of_a_new_solution_do():
    def surface(stiffer):
        start = water_geometries(1, spread=0)[0]
        return FunctionPotential(lambda xyz: water_energy(xyz) * (1 + stiffer), np.array(NUMBERS), start)

    before, after, far = surface(0), surface(0.0005), surface(0.05)
    old, new = (mlpes.vibrational_levels(one, 4000) for one in (before, after))
    followed = FollowedLevels.of(old, before, seed=0)
    moves = np.append(new.zero_point - old.zero_point, (new.energies - old.energies)[1:])
    assert moves.min() > 0.3
    assert followed.on(after).values - followed.values == pytest.approx(moves, rel=0.15)
    assert followed.on(after).hold_for(after)
    assert not followed.on(far).hold_for(far)

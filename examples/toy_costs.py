"""Learn how many steps an optimiser takes from its starting point: the toy study of Heinen et al. (2020).

python examples/toy_costs.py toy_costs.png
"""

import argparse
from itertools import product

import numpy as np
from matplotlib.figure import Figure
from scipy.optimize import minimize

from mlpes.cost.analysis import learning_curve
from mlpes.krr.regression import regress
from mlpes.krr.settings import Settings

OPTIMISERS = ("Nelder-Mead", "BFGS", "Newton-CG")
MOST_STEPS = 400
MOST_SEARCHED = 800  # larger training sets keep the sigma and lambda found for this one


def rosenbrock(point):
    """The value and the gradient."""
    x, y = point.tolist()
    valley = y - x * x
    return (1 - x) ** 2 + 100 * valley**2, np.array([2 * (x - 1) - 400 * x * valley, 200 * valley])


def himmelblau(point):
    x, y = point.tolist()
    a, b = x * x + y - 11, x + y * y - 7
    return a * a + b * b, np.array([4 * x * a + 2 * b, 2 * a + 4 * y * b])


def count_steps(function, optimiser, starts):
    options = {"method": optimiser, "options": {"maxiter": MOST_STEPS}}
    if optimiser == "Nelder-Mead":
        return np.array(
            [minimize(lambda point: function(point)[0], start, **options).nit for start in starts]
        )
    return np.array([minimize(function, start, jac=True, **options).nit for start in starts])


def study(starts, steps, sizes):
    """The learning curve, and the error at every start of the model with most training points."""
    errors, found = np.zeros(len(starts)), {}

    def estimate(training, test):
        kept = found if len(training) > MOST_SEARCHED else {}
        settings = Settings(kernel="laplacian", prior="mean", loss="mae", **kept)
        model = regress(starts[training], steps[training], settings)
        found.update(sigma=model.reports[0]["sigma"], ridge=model.reports[0]["lambda"])
        estimates = model.predict(starts)
        errors[:] = estimates - steps
        return estimates[test]

    return learning_curve(estimate, steps, sizes, repeats=1), errors


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("plot", help="the picture to write")
    parser.add_argument("--spacing", type=float, default=0.1, help="of the grid of starting points")
    arguments = parser.parse_args()

    axis = np.linspace(-5, 5, round(10 / arguments.spacing) + 1)
    starts = np.array([(x, y) for y in axis for x in axis])
    sizes = [size for size in 25 * 2 ** np.arange(8) if size < len(starts) / 2]
    figure = Figure(figsize=(14, 8.4), layout="constrained")
    panels = figure.subplots(3, 6)
    print(
        f"| Function | Optimiser | Median steps | MAE at N = {sizes[-1]:,} | Slope b |\n|---|---|---|---|---|"
    )
    for column, (function, optimiser) in enumerate(product((rosenbrock, himmelblau), OPTIMISERS)):
        steps = count_steps(function, optimiser, starts).astype(float)
        curve, errors = study(starts, steps, sizes)
        title = function.__name__.title()
        print(
            f"| {title} | {optimiser} | {curve.median:.0f} "
            f"| {curve.errors[-1, 0]:.2f} | {curve.power_law[1]:.2f} |"
        )
        for axes, values, label in zip(
            panels[:2, column], (steps, np.abs(errors)), ("steps", "absolute error")
        ):
            image = axes.imshow(values.reshape(len(axis), -1), origin="lower", extent=(-5, 5, -5, 5))
            figure.colorbar(image, label=label, location="bottom")
        panels[0, column].set_title(f"{title},\n{optimiser}")
        panels[2, column].loglog(curve.sizes, curve.errors[:, 0], "o-")
        panels[2, column].set_xlabel("training points")
        panels[2, column].set_xticks(sizes[::2], map(str, sizes[::2]))
        panels[2, column].set_xticks([], minor=True)
        panels[2, column].yaxis.set(major_formatter="{x:g}", minor_formatter="{x:g}")
    panels[2, 0].set_ylabel("MAE, steps")
    figure.savefig(arguments.plot, dpi=90)


if __name__ == "__main__":
    main()

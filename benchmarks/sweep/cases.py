"""The molecules and sizes of the sweep."""

from dataclasses import dataclass

# Names in ASE, and the atoms that the invariant kernel exchanges.
MOLECULES = {3: ("H2O", "2-3"), 5: ("CH3Cl", "3-4-5"), 9: ("CH3CH2OH", "7-8-9")}
# Training rows, and geometries in the grid.
SIZES = {"small": (300, 600), "usual": (2000, 20_000), "10x": (20_000, 200_000)}


@dataclass(frozen=True)
class Case:
    atoms: int
    size: str

    def __str__(self):
        return f"{self.atoms}_{self.size}"

    @property
    def rows(self):
        return SIZES[self.size][0]

    @property
    def grid(self):
        return SIZES[self.size][1]

    @property
    def few(self):
        """Geometries for work that costs far more than an energy."""
        return max(300, self.grid // 10)

    @property
    def frames(self):
        """Geometries that make so many rows with their gradients."""
        return self.rows // (3 * self.atoms - 5)

    @property
    def trained(self):
        """The case whose models predict here: ten times the input is ten times the geometries."""
        return Case(self.atoms, "usual") if self.size == "10x" else self

    @property
    def exchanged(self):
        return MOLECULES[self.atoms][1]

    @property
    def term(self):
        """Operations in one invariant kernel: three a feature and 30 for the exponential, for each copy."""
        return (2 if self.atoms == 3 else 6) * (3 * self.atoms * (self.atoms - 1) // 2 + 30)

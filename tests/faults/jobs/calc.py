from ase.calculators.calculator import Calculator
from settings_ import SHIFT


class C(Calculator):
    implemented_properties = ("energy",)

    def calculate(self, atoms, *arguments):
        super().calculate(atoms)
        self.results = {"energy": SHIFT * 27.211386245988}

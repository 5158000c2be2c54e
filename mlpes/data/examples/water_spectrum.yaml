# From a rough geometry of water to its CCSD(T) line list at 296 K:  mlpes water_spectrum.yaml
# Needs PySCF (pip install pyscf). Stop it at any time; the same command carries on.
geometry: |
  O   0.0   0.0   0.0
  H   0.0   0.8   0.6
  H   0.0  -0.8   0.6

grid:
  method: HF/cc-pVDZ      # only decides where the points lie
  points: 5000
  maxEnergy: 35000        # cm-1

methods:                  # cheapest first; each later one is learned as a correction
  - method: MP2/cc-pVTZ
    points: 60
  - method: CCSD(T)/cc-pVTZ
    points: 30

levels:
  maxEnergy: 4000         # the levels that have to converge, in cm-1 above the zero point

spectrum:
  temperature: 296        # K
  maxEnergy: 4300         # the highest wavenumber of a line, in cm-1
  dipoles: CCSD(T)/def2-SVPD   # a small basis with diffuse functions, made for electric properties
  exomolOut: water        # water.states, water.trans, water.pf and water.def
  hitranOut: water.par
  plotOut: water.png

grow:
  tolerance: 0.1          # stop once a round moves no level by more than this, in cm-1
  budget: 0.2             # or once this many core-hours are spent

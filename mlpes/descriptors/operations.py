"""The elementary operations that a formula's steps are made of."""

# A step computes one of these from earlier slots a and b and its constants p, q and c. Model files hold
# the numbers, so new operations go at the end.
(
    LINEAR,  # p a + q b + c
    PRODUCT,  # a b
    SQUARED_DIFFERENCE,  # (a - b)**2
    POWER,  # a**p
    EXP,  # exp(a)
    LOG,  # log(a)
    ARCCOS,  # arccos(a)
    SMOOTH_STEP,  # t**4 (35 - 84 t + 70 t**2 - 20 t**3), with t = a limited to [0, 1]
    SOFT_PLUS,  # log(1 + exp(a))
) = range(9)

"""The tolerances that several modules share. Any other is at the top of its own module."""

ACCURACY = 1e-7  # the relative accuracy sought of a bound; one solve gives about 1e-8
CANCELLED = 1e-9  # a sum this small beside its terms is zero
RANK_FLOOR = 1e-10  # smaller singular values of a matrix of size about 1 are zero
ROUNDING = 1e-12  # relative sizes below this are zero
DUST = 1e-14  # what a linear solve leaves where the exact answer has a zero
TINY = 1e-300  # keeps a divisor from being zero, and changes no other
FUV_REACH = 1e10  # the farthest from the centre that the witness of an FUV is sought

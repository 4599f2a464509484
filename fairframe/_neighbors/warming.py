"""A kernel to call ahead of the real ones."""

from fairframe._neighbors.jit import kernel


@kernel
def warm_up() -> None:
    """Does nothing. Whichever kernel runs first makes numba load the rest of itself."""

from fairframe._neighbors.jit import warm_up

__all__ = ["warm_up"]

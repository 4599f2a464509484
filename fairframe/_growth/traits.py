from fairframe._growth.block import Traits

__all__ = ["Traits"]

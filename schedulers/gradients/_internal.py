"""What the other packages may use of this one. None of it is public."""

from ._protocols import Framework, Rule
from ._walk import differentiated

__all__ = ["Framework", "Rule", "differentiated"]

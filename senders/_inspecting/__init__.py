"""Ways to see a pipeline: outlines, pictures and traces."""

from ._outline import Node, Outliner, StepQueue, as_text, is_ours
from ._picture import for_notebook
from ._trace import trace

__all__ = ["Node", "Outliner", "StepQueue", "as_text", "for_notebook", "is_ours", "trace"]

"""Ways to see a pipeline: outlines, pictures and traces."""

from ._outline import Node, Outliner, StepQueue, as_text
from ._picture import for_notebook
from ._trace import trace

__all__ = ["Node", "Outliner", "StepQueue", "as_text", "for_notebook", "trace"]

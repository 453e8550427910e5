"""Attention on a graph: each node weighs its incoming edges by a softmax, for several heads."""

from typing import Any

import numpy as np

from senders import continues_on, just, sync_wait
from senders.algorithms import segmented_reduce, transform
from senders.schedulers import default_scheduler, explain


def softmax(targets: Any, nodes: int) -> Any:
    """An adaptor from scores to weights, both of shape (edges, heads).

    `targets` has the node that each edge leads to, and must be sorted.
    """
    return (
        transform(lambda score: (score, score))
        | segmented_reduce(np.logaddexp, ids=targets, count=nodes, axis=0, spread=True, columns=1)
        | transform(lambda normaliser, score: np.exp(score - normaliser))
    )


def weighted_sum(targets: Any, nodes: int) -> Any:
    """An adaptor from weights and messages to each node's weighted sum of its messages.

    The weights have the shape (edges, heads, 1), and the messages (edges, heads, features).
    """
    weighted = transform(lambda weight, message: weight * message)
    return weighted | segmented_reduce(ids=targets, count=nodes, axis=0)


def main() -> None:
    targets = np.array([0, 0, 0, 2, 2])  # No edge leads to node 1.
    scores = np.log(np.float32([[1, 1], [1, 3], [2, 4], [5, 1], [5, 9]]))
    messages = np.arange(20, dtype=np.float32).reshape(5, 2, 2)
    there = continues_on(default_scheduler())
    attention = just(scores) | there | softmax(targets, nodes=3)
    print(explain(attention))
    (weights,) = sync_wait(attention)
    print("weights:", weights, sep="\n")
    gathered = just(weights[..., None], messages) | there | weighted_sum(targets, nodes=3)
    print("nodes:", *sync_wait(gathered), sep="\n")


if __name__ == "__main__":
    main()

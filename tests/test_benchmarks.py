"""How a run's figures reach the performance page. Nothing is timed here."""

import pytest

from benchmarks._measure import Case
from benchmarks._report import table_of
from benchmarks._topics import TOPICS
from benchmarks.publish import with_tables

from .support import ROOT

PAGE = (ROOT / "docs/performance.md").read_text(encoding="utf-8")


def test_a_table_has_a_column_for_each_peer_and_marks_a_missed_target():
    cases = [
        Case("sum", "short", {"senders": 3e-3, "CUB": 6e-3, "floor": 2e-3}, {"floor": 1.2}),
        Case("sum", "long", {"senders": 2e-5, "torch": 1.0}, {"torch": 1}),
    ]
    assert table_of(cases).splitlines() == [
        "| work | case | senders | floor | CUB | torch |",
        "| --- | --- | --- | --- | --- | --- |",
        "| sum | short | 3 ms | 2 ms (**1.50x**, target 1.2) | 6 ms (0.50x) |  |",
        "|  | long | 20 us |  |  | 1 s (0.00002x) |",
    ]


def test_publishing_replaces_each_topics_table_and_keeps_the_text():
    page = with_tables(PAGE, {it: [Case(f"<{it}>", "", {"senders": 1})] for it in TOPICS})
    for topic in TOPICS:
        section = page.partition(f"# {topic}\n")[2].partition("\n#")[0]
        assert [it for it in section.splitlines() if it.startswith("|")][2:] == [
            f"| <{topic}> |  | 1 s |"
        ]
    assert [it for it in page.splitlines() if it[:1] != "|"] == [
        it for it in PAGE.splitlines() if it[:1] != "|"
    ]


def test_a_part_of_a_run_is_not_published():
    with pytest.raises(ValueError, match=r"lacks: .*Scaling"):
        with_tables(PAGE, {"Loops": [Case("", "", {"senders": 1})]})

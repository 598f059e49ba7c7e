"""Counts parse errors by kind and variant, and shows them as a table."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from harness.common.wording import FAULTS
from harness.report import tags
from harness.report.table import Table, linked
from harness.runs.analysis import ArmSummary

if TYPE_CHECKING:
    import pandas as pd

_TITLE = "Replies with each kind of parse error"


def has_any(summaries: Sequence[ArmSummary]) -> bool:
    return any(each.replies and each.replies.faults for each in summaries)


def counts_of(summaries: Sequence[ArmSummary]) -> "pd.DataFrame":
    """Returns the replies with each kind of parse error: a row for each kind, and a column for each variant."""
    import pandas as pd  # which takes half a second, and is not needed if every reply was read

    found = {each.name: each.replies.faults for each in summaries if each.replies}
    return pd.DataFrame(list(found.values()), index=list(found)).fillna(0).astype(int).T


def commonest_first(counts: "pd.DataFrame") -> "pd.DataFrame":
    return counts.loc[counts.sum(axis="columns").sort_values(ascending=False, kind="stable").index]


def table(summaries: Sequence[ArmSummary], ids: Mapping[str, str]) -> Table:
    """`ids` holds the id of each variant, by its name."""
    if not has_any(summaries):
        return Table(_TITLE, [], [])
    counts = commonest_first(counts_of(summaries).sort_index())
    rows = [
        [
            f"{kind}: {FAULTS.get(kind, 'unknown')}",
            *(
                linked(int(count), **filters_for(ids[name], kind))
                for name, count in zip(counts.columns, cells, strict=True)
            ),
        ]
        for kind, *cells in counts.itertuples()
    ]
    return Table(_TITLE, ["kind", *counts.columns], rows, note="A link leads to the episodes with such replies.")


def filters_for(variant: str, kind: str) -> dict[str, str]:
    return {"variant": variant, "outcome": tags.of_parse_error(kind)}

"""Small phrases that messages and reports share."""

from collections.abc import Collection

_MOST_LISTED = 20


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def listed(names: Collection[str]) -> str:
    first = sorted(names)[:_MOST_LISTED]
    return ", ".join(first) + f" and {len(names) - len(first):,} more" * (len(names) > len(first))

"""Defines the metadata of a run, which summary.json stores under "run"."""

from collections.abc import Sequence
from itertools import zip_longest
from typing import Any, Literal

from msgspec import field
from msgspec.structs import replace

from harness.config.fingerprint import SuiteFingerprint
from harness.scorers.row import Better
from harness.stats.sequential import Evidence
from harness.types import EpisodeId, Notice, Record

StatedPrice = tuple[float, float, float | None]
"""A price is in dollars per million input, output and cached tokens."""


def stored_notices(texts: Sequence[str], codes: Sequence[str]) -> list[Notice]:
    """Returns notices from the two lists that store them. A text with no code gets the code "unknown"."""
    return [Notice(code, text) for text, code in zip_longest(texts, codes[: len(texts)], fillvalue="unknown")]


class ModelFacts(Record, frozen=True):
    parameters: dict[str, Any] = {}
    price: tuple[float, float] | None = None  # from harness.yaml: dollars for a million tokens in, and out
    trials_are_copies: bool = False
    answered_as: tuple[str, ...] = ()
    api: str = "chat"
    cached_price: float | None = None
    provider: str | None = None  # from its address in harness.yaml, for replies that do not say


class WarmUpCost(Record, frozen=True):
    model: str
    variant: str
    tips: int
    model_calls: int
    tokens: int | None
    cost: float | None


class TipOrigin(Record, frozen=True):
    pool: tuple[str, str, int]  # the model, variant and trial that it served
    id: str
    text: str
    chat: str = ""  # of the warm-up, as the tip's writer read it


class AuxiliaryCost(Record, frozen=True):
    channel: str
    model: str
    calls: int
    tokens: int | None
    cost: float | None


class LabelledEpisode(Record, frozen=True):
    """Holds a sampled episode, with the judge's verdict and the label for each judged metric."""

    episode: EpisodeId
    verdicts: dict[str, tuple[bool, bool]]
    by_model: bool = False


class RunMetadata(Record, frozen=True):
    experiment: str
    origin: Literal["recorded", "imported"]
    models: dict[str, ModelFacts]
    question: str = ""
    baseline: str = ""
    families: dict[str, str] = {}  # for each case, its scenario file
    fingerprints: dict[str, str] = {}  # for each scenario, a hash that changes when it does
    measures: dict[str, Better | None] = {}
    cannot_stop: tuple[str, ...] = ()
    crosstab: tuple[str, ...] = ()
    replied: tuple[int, ...] = ()  # the times of the first and the last reply
    live_calls: int = 0
    replayed_calls: int = 0
    warm_ups: tuple[WarmUpCost, ...] = ()
    evidence: Evidence | None = None
    warnings: tuple[str, ...] = ()
    tests: SuiteFingerprint | None = field(default=None, name="yardstick")  # the first release did not store it
    agent: dict[str, str] = {}  # a digest of each of its parts, where they are all that it is
    live_episodes: int = 0
    main_metric: str = "success"
    has_goal: bool = True
    variants: dict[str, str] = {}  # what each says `about` itself
    formulas: dict[str, str] = {}  # for each check and measure, how it is worked out
    auxiliary: tuple[AuxiliaryCost, ...] = field(default=(), name="asides")
    judged: tuple[str, ...] = ()  # the checks that a judge grades
    labelled: tuple[LabelledEpisode, ...] = ()
    shapes: tuple[str, ...] = ()  # of the logs that it was imported from
    sequential: bool = False  # it is a side of a gate that stopped once it was decided
    prices: dict[str, StatedPrice] = {}  # from harness.yaml by name, for embeddings and for models that an app chooses
    uncomputed: dict[str, int] = {}  # for each measure, the episodes in which it could not be computed
    warning_codes: tuple[str, ...] = ()  # one for each of `warnings`
    slices: dict[str, dict[str, str]] = {}  # each scenario's value, by the column and then by the scenario

    @property
    def notices(self) -> list[Notice]:
        return stored_notices(self.warnings, self.warning_codes)

    def with_notices(self, notices: Sequence[Notice]) -> "RunMetadata":
        return replace(self, warnings=tuple(map(str, notices)), warning_codes=tuple(each.code for each in notices))

    @property
    def stopped_early(self) -> bool:
        """Returns whether the run stopped once decided, so that intervals and p-values would overstate the evidence."""
        return self.sequential or bool(self.evidence)

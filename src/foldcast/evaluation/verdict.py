"""The verdict on profit after costs, from a study's outer-fold returns."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from foldcast.config.search import EvaluationSettings
from foldcast.evaluation.sharpe import Sharpe

Finding = Literal["edge", "no edge", "inconclusive"]
MIN_TRADING_DAYS = 30  # fewer say too little about the losses that have not happened yet


@dataclass(frozen=True)
class Verdict:
    """Sharpe ratios are annual, with a 95% interval. `edge` needs a deflated ratio of at least `required`."""

    verdict: Finding
    reason: str
    required: float
    revisions: int = 0
    days: int = 0
    effective_days: float | None = None
    sharpe: float | None = None
    sharpe_low: float | None = None
    sharpe_high: float | None = None
    probabilistic_sharpe: float | None = None
    deflated_sharpe: float | None = None


def required_confidence(settings: EvaluationSettings, tests: int) -> float:
    """Bonferroni's share of `alpha` for each of a report's verdicts, which holds however they are correlated."""
    return 1 - settings.alpha / max(tests, 1)


def judge(
    net: np.ndarray, settings: EvaluationSettings, tests: int = 1, revisions: int = 1, against: str = ""
) -> Verdict:
    """Judge daily net returns as one of `tests` verdicts. Nesting has paid for the trials, but not for `revisions`."""
    sharpe, required = Sharpe.of(net), required_confidence(settings, tests)
    deflated, interval = sharpe.deflated(revisions), sharpe.annual_interval()
    finding, reason = _finding(net, sharpe, deflated >= required, settings, f"after costs{against}")
    if revisions > 1 and finding == "inconclusive" and sharpe.probabilistic() >= required > deflated:
        reason = f"A Sharpe ratio of {sharpe.annual:.2f} after costs could be the luckiest of {revisions} revisions."
    measures = (sharpe.periods, sharpe.annual, *interval, sharpe.probabilistic(), deflated)
    return Verdict(finding, reason, required, revisions, len(net), *measures)


def _finding(
    net: np.ndarray, sharpe: Sharpe, is_significant: bool, settings: EvaluationSettings, basis: str
) -> tuple[Finding, str]:
    days, traded = f"{len(net):,} days", np.count_nonzero(net)
    ratio = f"A Sharpe ratio of {sharpe.annual:.2f} {basis}, over {days},"
    if len(net) < settings.min_days:
        return "inconclusive", f"Only {days} have been tested, and a verdict needs {settings.min_days}."
    if not traded:
        return "no edge", f"In {days} it found no trade worth its costs."
    if sharpe.ratio <= 0:
        return "no edge", f"It lost money {basis} over {days}, with a Sharpe ratio of {sharpe.annual:.2f}."
    if traded < MIN_TRADING_DAYS:
        return "inconclusive", f"It traded on only {traded} of {days}, too few to tell profit from luck."
    if is_significant:
        return "edge", f"{ratio} is too high to be luck."
    if sharpe.annual_interval()[1] < settings.worthwhile_sharpe:
        return "no edge", f"{ratio} rules out one as high as {settings.worthwhile_sharpe:g}."
    return "inconclusive", f"{ratio} could still be luck."

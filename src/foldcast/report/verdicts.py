"""The verdicts: is there profit after costs, and is there skill in the bands?"""

from datetime import datetime

import polars as pl

from foldcast.config.settings import Settings
from foldcast.report.blocks import Block, Section, Table, Text, lines
from foldcast.search.promotion import stack_study
from foldcast.search.studies import cells
from foldcast.store.database import Store
from foldcast.store.reserve import reserve_start

NOT_RUN = "The evaluate stage has not run yet."
FORMATS = {
    **dict.fromkeys(["Sharpe", "from", "to", "tuning added", "low", "high"], ".2f"),
    **dict.fromkeys(["probabilistic", "deflated", "needed"], ".2%"),
    "effective days": ".0f",
    "loss saved": ".1%",
    "p-value": ".3f",
}


def section(store: Store, settings: Settings, as_of: datetime) -> Section | None:
    verdicts = _verdicts(store, settings)
    if verdicts.is_empty():
        return None
    reserve = reserve_start(store, settings, as_of)
    openings = store.query("SELECT created_at AS opened_at, opened_through, reason FROM reserve_openings ORDER BY 1")
    blocks = [_headline(verdicts, settings), _summary(verdicts), *_evidence(store, verdicts), *_bands(verdicts)]
    on_stack = pl.col("horizon").is_not_null()
    data = {
        "verdicts": verdicts.filter(on_stack),
        "pool_verdicts": verdicts.filter(~on_stack).drop("asset_class", "horizon", "^band_.*$"),
        "reserve_start": reserve,
        "reserve_openings": openings,
    }
    return Section("Verdict", [*blocks, *_reserve(reserve, as_of, openings)], data)


def _verdicts(store: Store, settings: Settings) -> pl.DataFrame:
    stored = store.query(
        """
        SELECT * EXCLUDE (report_key, edition, fold_keys, score_keys, known_at)
        FROM verdicts ORDER BY horizon IS NULL, study
        """
    )
    waiting = [
        {"study": stack_study(*cell), "asset_class": cell[0], "horizon": cell[1]}
        | {"verdict": "inconclusive", "reason": NOT_RUN, "days": 0}
        for cell in cells(settings)
    ]
    return pl.DataFrame(waiting, schema=stored.schema) if stored.is_empty() else stored


def _headline(verdicts: pl.DataFrame, settings: Settings) -> Text:
    edges = verdicts.filter(verdict="edge")["study"].to_list()
    found = f"An edge after costs in {', '.join(edges)}." if edges else "No edge after costs has been shown."
    return Text(
        f"{found} Settings were chosen on earlier data, then traded once on the next {settings.evaluation.block}; "
        f"a verdict changes only when another such block completes. With no real edge anywhere, at most about "
        f"{settings.evaluation.alpha:.1%} of reports would show one.",
        "good" if edges else "plain",
    )


def _summary(verdicts: pl.DataFrame) -> Table:
    return Table("Profit after costs", verdicts.select("study", "verdict", why="reason"))


def _evidence(store: Store, verdicts: pl.DataFrame) -> list[Block]:
    judged = verdicts.drop_nulls("sharpe")
    if judged.is_empty():
        return []
    figures = judged.select(
        "study",
        *_named(sharpe="Sharpe", sharpe_low="from", sharpe_high="to", probabilistic_sharpe="probabilistic"),
        *_named(deflated_sharpe="deflated", required="needed", days="days", effective_days="effective days"),
        *_named(revisions="revisions", tuning_gain="tuning added", tuning_gain_low="low", tuning_gain_high="high"),
    )
    curves = store.query(
        """
        SELECT study, date, sum(net) OVER (PARTITION BY study ORDER BY date) AS total FROM outer_returns
        WHERE market IS NULL
        WINDOW newest AS (PARTITION BY study ORDER BY date DESC), whole AS (PARTITION BY study)
        QUALIFY (row_number() OVER newest - 1) % (count(*) OVER whole // 500 + 1) = 0
        """
    )
    caption = "Sum of daily returns after costs on the outer blocks (a pool's is over holding its assets)"
    return [
        lines(caption, curves, "date", "total", "study", yaxis={"tickformat": ".0%"}),
        Table("Annual Sharpe ratios with 95% intervals, and what tuning added to them", figures, FORMATS, folded=True),
    ]


def _bands(verdicts: pl.DataFrame) -> list[Block]:
    rows = verdicts.drop_nulls("band_skill").select(
        "study", *_named(band_skill="loss saved", band_p_value="p-value", band_finding="finding")
    )
    return [Table("Skill in the served bands, which is no promise of profit", rows, FORMATS)] if rows.height else []


def _reserve(start: datetime, as_of: datetime, openings: pl.DataFrame) -> list[Block]:
    blocks: list[Block] = []
    if start < as_of:
        blocks.append(
            Text(
                f"Everything after {start:%Y-%m-%d} is reserved: no search or verdict uses it, and its trading returns "
                "are hidden. When your settings are final, foldcast open-reserve shows them."
            )
        )
    if openings.height:
        blocks.append(Text("The reserve was opened. Settings changed since have seen those days.", "warn"))
        blocks.append(Table("Openings of the reserve", openings.rename(lambda name: name.replace("_", " "))))
    return blocks


def _named(**headings: str) -> list[pl.Expr]:
    return [pl.col(column).alias(heading) for column, heading in headings.items()]

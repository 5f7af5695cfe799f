"""Merge new bars into a stored series, touching only the span that they cover."""

from dataclasses import dataclass
from datetime import datetime, timedelta

import polars as pl

from foldcast.market.calendars import DAY, find_gaps, overdue_at, resample, slots_around
from foldcast.market.feeds import Request
from foldcast.market.history import BAR_SCHEMA
from foldcast.market.restatements import Revision, Split, find_split, on_new_basis, revise, suspect_splits
from foldcast.store.database import Store

_OURS = "symbol = $symbol AND timeframe = $timeframe"
_CURRENT = f"SELECT {', '.join(BAR_SCHEMA)} FROM bar_revisions WHERE {_OURS} AND superseded_at IS NULL"
_ROW_GROUP = 122_880  # DuckDB compresses and writes chunks of this size side by side
_MARGIN = 2 * DAY  # enough to hold whole any coarser bar that a new one is part of


@dataclass(frozen=True)
class Series:
    store: Store
    request: Request
    timeframe: str
    built_from: str | None = None

    @property
    def key(self) -> dict[str, str]:
        return {"symbol": self.request.symbol, "timeframe": self.timeframe}

    def merge(self, batch: pl.DataFrame) -> pl.DataFrame:
        """Store what is new or changed, and return the series as it now stands around the batch."""
        known = self.store.query(f"SELECT last_closed_at FROM series WHERE {_OURS}", **self.key)
        before, stored, after = self._around(batch, known.item(0, 0)) if known.height else [batch.clear()] * 3
        if split := find_split(pl.concat([before, stored]), batch) if stored.height else None:
            before = before.clear()
            stored = self._select("ts <= $last ORDER BY ts", last=batch["ts"][-1] + _MARGIN)
            batch = on_new_basis(stored, batch, split)
        revision = self._revise(pl.concat([before, stored, after]), batch, split)
        self._write(revision, split)
        self._record_flaws(revision.current, replace=bool(known.height))
        self._record_state(revision.current, known, is_newest=after.is_empty())
        return revision.current

    def build(self, finer: pl.DataFrame) -> None:
        if (bars := resample(finer, self.request.instrument.calendar, self.timeframe)).height:
            self.merge(bars)

    def _select(self, condition: str, **bound: datetime) -> pl.DataFrame:
        return self.store.query(f"{_CURRENT} AND {condition}", **self.key, **bound)

    def _around(self, batch: pl.DataFrame, last_close: datetime) -> list[pl.DataFrame]:
        """The stored bar before the batch's span, those in it, and the one after."""
        first, last = batch["ts"][0] - _MARGIN, batch["ts"][-1] + _MARGIN
        near = self._select(
            "ts BETWEEN $first AND $last ORDER BY ts", first=min(first, last_close) - 3 * _MARGIN, last=last
        )
        inside = near["ts"].search_sorted(first)
        before = near[:inside].tail(1) if inside else self._select("ts < $first ORDER BY ts DESC LIMIT 1", first=first)
        after = self._select("ts > $last ORDER BY ts LIMIT 1", last=last) if last < last_close else near.clear()
        return [before, near[inside:], after]

    def _revise(self, stored: pl.DataFrame, batch: pl.DataFrame, split: Split | None) -> Revision:
        # A corrected time zone moves a file's bars by up to a day.
        slack = DAY if self.request.instrument.source == "files" else timedelta(0)
        span = batch["ts"][0] - slack, batch["ts"][-1] + slack
        return revise(
            stored, batch, self.request.through, split=bool(split), withdraw=span if self.request.reread else None
        )

    def _write(self, revision: Revision, split: Split | None) -> None:
        replaced, now = revision.replaced, self.request.through
        if len(replaced):
            span = {"first_ts": replaced.min(), "last_ts": replaced.max()}
            self.store.execute(
                f"""UPDATE bar_revisions SET superseded_at = $now WHERE {_OURS} AND superseded_at IS NULL
                AND ts BETWEEN $first_ts AND $last_ts AND ts IN (FROM replaced)""",
                **self.key | span | {"now": now, "replaced": replaced.to_frame()},
            )
            kind = {"kind": "split", "factor": split.factor} if split else {"kind": "correction"}
            self._append("restatement_list", pl.DataFrame([kind | span | {"bars": len(replaced), "known_at": now}]))
        self._append("bar_revisions", revision.added)

    def _append(self, table: str, rows: pl.DataFrame) -> None:
        if rows.height:
            insert = f"INSERT INTO {table} BY NAME SELECT $symbol AS symbol, $timeframe AS timeframe, * FROM new_rows"
            self.store.execute(insert, **self.key, new_rows=pl.concat(rows.iter_slices(_ROW_GROUP), rechunk=False))

    def _record_flaws(self, current: pl.DataFrame, *, replace: bool) -> None:
        item = self.request.instrument
        flaws = {"gap_list": find_gaps(current, item.calendar, self.timeframe)}
        if item.asset_class == "equity" and item.leader != "vix":
            flaws["suspected_split_list"] = suspect_splits(current)
        span = {"first": current["closed_at"][0], "last": current["closed_at"][-1]}
        for table, rows in flaws.items():
            if replace:
                where = f"{_OURS} AND known_at > $first AND known_at <= $last"
                self.store.execute(f"DELETE FROM {table} WHERE {where}", **self.key, **span)
            self._append(table, rows)

    def _record_state(self, current: pl.DataFrame, known: pl.DataFrame, *, is_newest: bool) -> None:
        calendar = self.request.instrument.calendar
        last_close = current["closed_at"][-1] if is_newest else known["last_closed_at"][0]
        recent = current.tail(500)
        expected = slots_around(recent, calendar, self.timeframe)["closed_at"]
        state = {
            "built_from": self.built_from,
            "recipe": self.request.recipe,
            "read_through": self.request.through,
            "last_closed_at": last_close,
            "overdue_at": overdue_at(last_close, calendar, self.timeframe),
            "on_schedule": recent["closed_at"].is_in(expected.implode()).mean(),
        }
        if known.height:
            self.store.execute(f"DELETE FROM series WHERE {_OURS}", **self.key)
        self._append("series", pl.DataFrame([state]))

"""Which column is which, told by names and checked against content."""

import re
import unicodedata
from collections.abc import Mapping
from itertools import permutations

import polars as pl

from foldcast.errors import DataError
from foldcast.market.numbers import parse_numbers
from foldcast.market.stamps import CLOCK, looks_like_stamps, parse_stamps
from foldcast.market.tables import AmbiguousFile, Table

PRICES = ("open", "high", "low", "close")
# Earlier words win over later ones.
_WORDS = {
    "open": "open opening o first apertura abertura ouverture ouv eroffnung erster otwarcie 开盘 开盘价 始値",
    "high": "high highest h hi max maximum maximo maxima massimo haut hoch najwyzszy 最高 最高价 高値",
    "low": "low lowest l lo min minimum minimo minima bas tief najnizszy 最低 最低价 安値",
    "close": "close closing c last cierre fechamento cloture chiusura schluss schlusskurs zamkniecie ultimo dernier "
    "zuletzt 收盘 收盘价 終値 settle price",
    "volume": "volume vol v volumen volumefrom volumeto tickvol tickvolume qty quantity shares wolumen 成交量 出来高",
    "ts": "ts t time timestamp datetime date day dt unix epoch opentime start begin period gmt utc datum zeit uhrzeit "
    "fecha hora data heure 日期 时间 日付 index timestamps",
    "symbol": "symbol ticker pair instrument code name",
}
_VOCABULARY = {role: words.split() for role, words in _WORDS.items()}
_OTHER_MEASURES = {"interest", "int", "prev", "previous", "change", "chg", "pct", "52", "52w", "week", "avg", "average"}
_OTHER_MEASURES |= {"ma", "taker", "buy", "sell", "weighted", "up", "down", "time", "date", "timestamp", "ts", "trades"}
_SECOND_CHOICES = {"mid": 1, "bid": 2, "ask": 3, "quote": 4, "tick": 4, "adj": 5, "adjusted": 5}
_ENDS = {"close", "end", "closetime", "endtime", "closed", "to"}
Roles = dict[str, int]


def words(name: str) -> list[str]:
    """`<TickVol>`, `tick_vol` and `Tick Vol.` are the same two words."""
    plain = "".join(char for char in unicodedata.normalize("NFKD", name[:200]) if not unicodedata.combining(char))
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", plain).lower())


def is_known(name: str) -> bool:
    return any(word in known for word in words(name) for known in _VOCABULARY.values()) and len(name) < 40


def is_close_time(name: str) -> bool:
    return bool(_ENDS & set(words(name)))


def assign_roles(table: Table, chosen: Mapping[str, str | int], decimal: str | None) -> Roles:
    """The column of `ts` and of each price, and where there are any, of `time` of day, `volume` and `symbol`."""
    roles = {role: _find(table, name) for role, name in chosen.items()}
    if not any(table.names):
        roles = (_time_roles(table, roles) if "ts" not in roles else {}) | roles
        return roles if set(PRICES) <= set(roles) else _by_position(table, roles, decimal) | roles
    for role in (*PRICES, "symbol"):
        if role not in roles and (best := _best_named(table, role, roles)):
            if len(best) > 1 and role != "symbol":
                raise _unknown(table, f"it has {len(best)} columns that could be the {role} (several symbols?)")
            roles[role] = best[0]
    if missing := [role for role in PRICES if role not in roles]:
        raise _unknown(table, f"no column is known as {', '.join(missing)}")
    roles = _time_roles(table, roles) | roles
    return roles if "volume" in roles else roles | _volume(table, roles, decimal)


def _unknown(table: Table, cause: str) -> DataError:
    found = ", ".join(name[:40] for name in table.names[:20]) if any(table.names) else "without names"
    return AmbiguousFile(
        f"{cause}; its columns are {found}. Set columns, by name or by number from 1, "
        'as in columns = { ts = "Day", open = 2, high = 3, low = 4, close = 5 }'
    )


def _find(table: Table, name: str | int) -> int:
    if isinstance(name, int) and 0 < name <= len(table.names):
        return name - 1
    matches = [index for index, header in enumerate(table.names) if words(header) == words(str(name))]
    if not matches:
        raise _unknown(table, f"it has no column '{name}'")
    return matches[0]


def _rank(name: str, role: str) -> tuple[int, ...] | None:
    """How well a heading fits a role: lower is better, and None is not at all."""
    parts, known = words(name), _VOCABULARY[role]
    if "".join(parts) in known:
        parts = ["".join(parts)]
    elif len(parts) == 1:  # such as adjclose or openprice
        parts = re.sub(r"^(adj|bid|ask|mid)(?=.)|(?<=.)(price|bid|ask)$", r" \1\2 ", parts[0]).split()
    others = set(parts) - set(known)
    hits = [known.index(part) for part in parts if part in known and (len(part) > 1 or others <= set(_SECOND_CHOICES))]
    if not hits or "%" in name or (role != "ts" and others & _OTHER_MEASURES):
        return None
    if "price" in parts and role == "close" and min(hits) == known.index("price") and others - {"usd"}:
        return None
    return max(_SECOND_CHOICES.get(part, 0) for part in parts), min(hits), len(others)


def _ranked(table: Table, role: str, taken: Roles) -> list[tuple[tuple[int, ...], int]]:
    ranks = ((_rank(name, role), index) for index, name in enumerate(table.names) if index not in taken.values())
    return sorted((rank, index) for rank, index in ranks if rank)


def _best_named(table: Table, role: str, taken: Roles) -> list[int]:
    ranked = _ranked(table, role, taken)
    return [index for rank, index in ranked if rank == ranked[0][0]]


def _time_roles(table: Table, taken: Roles) -> Roles:
    free = [index for index in range(len(table.names)) if index not in taken.values()]
    named = [index for index in free if _rank(table.names[index], "ts") or is_close_time(table.names[index])]
    candidates = [taken["ts"]] if "ts" in taken else [index for index in named if _holds_stamps(table, index)]
    if not candidates:
        typed = [index for index in free if table.column(index).dtype.is_temporal()]
        candidates = [index for index in dict.fromkeys([*free[:3], *typed]) if _holds_stamps(table, index)][:1]
    if not candidates:
        raise _unknown(table, "no column holds dates or times")
    best = min(candidates, key=lambda index: _stamp_rank(table, index))
    if _stamp_rank(table, best)[1]:
        clocks = [index for index in [*named, best + 1] if index != best and _holds_clock(table, index, index in named)]
        return {"ts": best} | ({"time": clocks[0]} if clocks else {})
    return {"ts": best}


def _holds_stamps(table: Table, index: int) -> bool:
    sample = table.sample(index)
    if sample.dtype == pl.String:
        sample = sample.filter(sample.str.contains(r"\d"))
    is_counter = not words(table.names[index]) or words(table.names[index]) == ["index"]
    if is_counter and sample.dtype != pl.Date and sample.cast(pl.String).str.contains(r"^\d{1,6}$").all():
        return False
    return not _holds_clock(table, index, _rank(table.names[index], "ts") is not None) and looks_like_stamps(sample)


def _stamp_rank(table: Table, index: int) -> tuple[bool, bool, bool, bool]:
    """An open time before a close time, a time before a bare date, and one with a zone before one without."""
    stamps = parse_stamps(table.sample(index), dayfirst=True).drop_nulls("wall")
    dates_only = (stamps["wall"].dt.truncate("1d") == stamps["wall"]).all() and not stamps["offset"].count()
    repeats = stamps["wall"].n_unique() == 1 < stamps.height
    return is_close_time(table.names[index]), dates_only, repeats, not stamps["offset"].count()


def _holds_clock(table: Table, index: int, named: bool) -> bool:
    if index >= len(table.names) or table.column(index).dtype.is_temporal():
        return False
    text = table.sample(index).cast(pl.String)
    text = text.filter(text.str.contains(r"\d"))
    says_time = named and bool({"time", "uhrzeit", "zeit", "hora", "heure"} & set(words(table.names[index])))
    digits = r"^[0-2]?\d?[0-5]?\d([0-5]\d)?$" if says_time else r"^[0-2]\d[0-5]\d00$"
    fits = text.str.contains(CLOCK).sum() > len(text) / 2 or text.str.contains(digits).all()
    return bool(len(text) and fits and not (says_time and _day_numbers(text)))


def _day_numbers(text: pl.Series) -> bool:
    return text.str.contains(r"^[34]\d{4}$").all() and not text.str.ends_with("00").all()


def _figures(table: Table, indexes: list[int], decimal: str | None) -> pl.DataFrame:
    cells = table.rows.head(2000).select(map(str, indexes))
    return parse_numbers(cells, decimal).fill_nan(None)


def _by_position(table: Table, taken: Roles, decimal: str | None) -> Roles:
    """Without a header, four prices follow the time. High and low show themselves; an open is near the last close."""
    later = list(range(max(taken["ts"], taken.get("time", 0)) + 1, len(table.names)))
    later = [index for index in later if table.sample(index).cast(pl.String).str.contains(r"^\W*\d[^a-df-z]*$").any()]
    if len(later) < 4:
        raise _unknown(table, "it has no header, and fewer than four prices follow the time")
    prices = _figures(table, later[:4], decimal).drop_nulls()
    for order in ((0, 1, 2, 3), (0, 2, 3, 1), (2, 1, 0, 3), (0, 2, 1, 3), (2, 0, 1, 3)):
        roles = {role: later[place] for role, place in zip(PRICES, order, strict=True)}
        high, low = pl.col(str(roles["high"])), pl.col(str(roles["low"]))
        extremes = (high == pl.max_horizontal(pl.all())) & (low == pl.min_horizontal(pl.all()))
        if prices.select(extremes.sum()).item() >= 0.8 * prices.height:
            _require_open_before_close(table, prices, roles | taken)
            return roles | ({"volume": _volume_after(table, later[4:], roles, decimal)} if later[4:] else {})
    raise _unknown(table, "it has no header, and its first four numbers are not open, high, low and close")


def _require_open_before_close(table: Table, prices: pl.DataFrame, roles: Roles) -> None:
    stamps = table.sample(roles["ts"])
    wall = max((parse_stamps(stamps, order)["wall"].drop_nulls() for order in (True, False)), key=len)
    if wall.n_unique() < 15:  # too few to tell which way time runs
        return
    ordered = prices.reverse() if (wall.diff().dt.total_seconds().sign().sum() or 0) < 0 else prices
    opens, closes = pl.col(str(roles["open"])), pl.col(str(roles["close"]))
    if ordered.select((opens - closes.shift()).abs().median() > 3 * (closes - opens.shift()).abs().median()).item():
        raise _unknown(table, "it has no header, and its close seems to come before its open")


def _volume_after(table: Table, later: list[int], roles: Roles, decimal: str | None) -> int:
    """The next column, unless that is one more price, such as an average or an adjusted close."""
    figures = _figures(table, [later[0], roles["close"]], decimal)
    is_price = figures.select((pl.nth(0) / pl.nth(1)).is_between(0.5, 1.1).mean() > 0.95).item()
    return later[1] if is_price and later[1:] else later[0]


def _volume(table: Table, roles: Roles, decimal: str | None) -> Roles:
    """Of several, one that is not all zero, and in units of the asset and not of money."""
    candidates = [index for _, index in _ranked(table, "volume", roles)]
    if len(candidates) < 2:
        return {"volume": candidates[0]} if candidates else {}
    figures = _figures(table, [*candidates, roles["close"]], decimal)
    filled = [index for index in candidates if figures[str(index)].sum()] or candidates
    errors = {}
    for base, money in permutations(filled[:6], 2):
        price = pl.col(str(money)) / pl.col(str(base)) / pl.col(str(roles["close"]))
        errors[base, money] = figures.select(price.log().abs().drop_nans().median().fill_null(1)).item()
    in_money = {money for (base, money), error in errors.items() if error < min(0.03, errors[money, base] / 2)}
    return {"volume": next((index for index in filled if index not in in_money), filled[0])}

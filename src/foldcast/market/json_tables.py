"""The table inside a JSON document: rows or columns, bare or wrapped in a reply."""

import json
from collections.abc import Iterator
from typing import Any

import polars as pl

from foldcast.errors import DataError

MAX_DEPTH = 20
Columns = list[tuple[str, list[Any]]]


def largest_table(text: str, max_columns: int) -> tuple[list[str], pl.DataFrame]:
    """Names, empty where rows are plain lists, and cells as text."""
    candidates = list(_tables(_load(text), max_columns, MAX_DEPTH))
    if not candidates:
        raise DataError("holds no table of times and values")
    sizes = [sum(value is not None for _, values in columns for value in values) for columns in candidates]
    columns = candidates[sizes.index(max(sizes))]
    names = [name for name, _ in columns]
    if len(names) >= 5 and any(names) and sum([name for name, _ in other] == names for other in candidates) > 1:
        raise DataError("holds several tables: save each symbol as its own file")
    return names, pl.DataFrame(
        pl.Series(str(index), [None if value is None else str(value) for value in values], pl.String)
        for index, (_, values) in enumerate(columns)
    )


def _load(text: str) -> Any:
    try:
        try:
            return json.loads(text)
        except json.JSONDecodeError as error:
            if error.msg != "Extra data":
                raise
            return [json.loads(line) for line in text.splitlines() if line.strip()]
    except (ValueError, RecursionError) as error:
        raise DataError(f"is not valid JSON ({error}): download or save it again") from None


def _is_value(item: Any) -> bool:
    return not isinstance(item, dict | list)


def _tables(node: Any, limit: int, depth: int) -> Iterator[Columns]:
    if _is_value(node) or not node or not depth:
        return
    children = list(node.values()) if isinstance(node, dict) else node
    if isinstance(node, list) and all(isinstance(row, list) and all(map(_is_value, row)) for row in node):
        yield _from_lists(node, [], limit)
    elif all(isinstance(row, dict) and not _holds_series(row) for row in children):
        yield _from_records(children, limit) if isinstance(node, list) else _from_keyed(node, limit)
    elif isinstance(node, dict) and (columns := _from_columns(node, limit)):
        yield columns
    else:
        for child in children:
            yield from _tables(child, limit, depth - 1)


def _holds_series(record: dict[str, Any]) -> bool:
    """Whether it is a wrapper, not a row. A row may hold flat groups, such as bid and ask prices."""
    groups = [value for value in record.values() if not _is_value(value)]
    nested = any(not all(map(_is_value, group.values() if isinstance(group, dict) else group)) for group in groups)
    return nested or (bool(groups) and len(groups) == len(record))


def _from_lists(rows: list[list[Any]], names: list[Any], limit: int) -> Columns:
    width = min(max(map(len, rows[:200])), limit + 1)
    names = [*map(str, names), *[""] * width]
    return [(names[index], [row[index] if index < len(row) else None for row in rows]) for index in range(width)]


def _from_records(records: list[dict[str, Any]], limit: int) -> Columns:
    rows = [dict(_flatten(record)) for record in records]
    names = list(dict.fromkeys(name for row in rows[:200] for name in row))[: limit + 1]
    return [(name, [row.get(name) for row in rows]) for name in names]


def _flatten(record: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    for name, value in record.items():
        if isinstance(value, dict):
            yield from ((f"{name} {inner}", item) for inner, item in value.items())
        elif _is_value(value):
            yield name, value


def _from_keyed(node: dict[str, dict[str, Any]], limit: int) -> Columns:
    """Rows keyed by time, or columns whose cells are."""
    if all(key[:1].isdigit() for key in node):
        return [("index", list(node)), *_from_records(list(node.values()), limit)]
    longest = max(node.values(), key=len)
    keys = list(longest)
    return [("index", keys), *((name, [node[name].get(key) for key in keys]) for name in list(node)[: limit + 1])]


def _from_columns(node: dict[str, Any], limit: int) -> Columns:
    names, rows = node.get("columns") or node.get("column_names") or node.get("fields"), node.get("data")
    if isinstance(names, list) and isinstance(rows, list) and rows and all(isinstance(row, list) for row in rows):
        index = node.get("index")
        labels = [("index", index)] if isinstance(index, list) and len(index) == len(rows) else []
        return [*labels, *_from_lists(rows, names, limit)]
    if not any(isinstance(value, list) and value and _is_value(value[0]) for value in node.values()):
        return []
    arrays = list(_arrays(node, 4))
    height = max((len(values) for _, values in arrays), default=0)
    columns = [(name, values) for name, values in arrays if len(values) == height]
    return columns if len(columns) >= 5 else []


def _arrays(node: dict[str, Any], depth: int) -> Iterator[tuple[str, list[Any]]]:
    for name, value in node.items():
        if isinstance(value, list) and len(value) == 1 and isinstance(value[0], dict):
            value = value[0]
        if isinstance(value, dict) and depth and name != "meta":
            yield from _arrays(value, depth - 1)
        elif isinstance(value, list) and all(map(_is_value, value)):
            yield name, value

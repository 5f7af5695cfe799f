"""Numbers as people and spreadsheets write them."""

import polars as pl

from foldcast.market.tables import AmbiguousFile

_DECORATION = r"""^[A-Z]{1,2}\$|^[A-Z]{3}\s*\b|\s[A-Z]{3}$|[\s\p{Sc}"'’=\x{FFFD}]"""
_BLANK = r"(?i)^(|-+|–|—|\.|#?n/?[ad]|nan|null|none)$"
_SCALES = {"K": "e3", "M": "e6", "B": "e9", "T": "e12"}
# Spellings that only this decimal mark explains, and all spellings that it allows.
_PROOF = {
    ".": r",\d{3}\.|,\d+,|\.(\d{1,2}|\d{4,})([A-Z]|$)|^-?(0?|\d{4,})\.",
    ",": r"\.\d{3},|\.\d{3}\.\d{3}|,(\d{1,2}|\d{4,})([A-Z]|$)|^-?(0?|\d{4,}),",
}
_FORM = {
    ".": r"^[-+]?(\d*|\d{1,3}(,\d{2,3})*,\d{3})(\.\d*)?(E[-+]?\d+|[KMBT])?$",
    ",": r"^[-+]?(\d*|\d{1,3}(\.\d{3})+)(,\d*)?(E[-+]?\d+|[KMBT])?$",
}


def parse_numbers(cells: pl.DataFrame, decimal: str | None = None) -> pl.DataFrame:
    """Floats: null for a blank and NaN for what is no number. All columns share one decimal mark."""
    plain = cells.select(pl.all().cast(pl.Float64, strict=False))
    if any(column.is_nan().any() for column in plain):
        plain, cells = plain.fill_nan(None), cells.with_columns(pl.selectors.float().fill_nan(None))
    written = [name for name, kind in cells.schema.items() if kind == pl.String]
    if not written or (decimal != "," and plain.null_count().equals(cells.null_count())):
        return plain
    bare = (
        pl.all()
        .str.normalize("NFKC")
        .str.strip_chars()
        .str.replace_all(_DECORATION, "")
        .str.replace("−", "-")
        .str.to_uppercase()
    )
    text = cells.select(written).select(bare)
    mark = decimal or _decimal_mark(pl.concat(text.get_columns()))
    return plain.with_columns(text.select(_number(pl.col(name), mark).alias(name) for name in written))


def _decimal_mark(text: pl.Series) -> str:
    points, commas = (text.str.contains(_PROOF[mark]).sum() for mark in ".,")
    if points or commas:
        return "," if commas > points else "."
    doubtful = text.filter(text.str.contains(r"^\d+,\d{3}$"))
    if len(doubtful):
        raise AmbiguousFile(f'the comma in \'{doubtful[0]}\' may mark thousands or decimals: set decimal to "." or ","')
    return "."


def _number(text: pl.Expr, mark: str) -> pl.Expr:
    digits = text.str.replace_all("," if mark == "." else ".", "", literal=True).str.replace(",", ".")
    value = pl.when(text.str.contains(_FORM[mark])).then(
        digits.str.replace_many(_SCALES).cast(pl.Float64, strict=False)
    )
    return pl.when(~text.str.contains(_BLANK)).then(value.fill_null(float("nan")))

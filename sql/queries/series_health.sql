-- One row for each stored series, and for each instrument that has none yet.
WITH spans AS (
    SELECT symbol, timeframe, min(ts) AS first_bar, max(closed_at) AS last_close, count(*) AS bars FROM bars GROUP BY ALL
),
listed AS (SELECT symbol, timeframe FROM spans UNION SELECT symbol, timeframe FROM instruments),
holes AS (SELECT symbol, timeframe, count(*) AS gaps, sum(bars)::BIGINT AS missing FROM gaps GROUP BY ALL),
refused AS (SELECT symbol, timeframe, count(*) AS rejects FROM rejects GROUP BY ALL),
restated AS (SELECT symbol, timeframe, count(*) AS restatements FROM restatements GROUP BY ALL)
SELECT
    symbol, listed.timeframe, first_bar, last_close,
    coalesce(COLUMNS('^(bars|gaps|missing|rejects|restatements)$'), 0),
    retired, overdue_at
FROM listed
LEFT JOIN spans USING (symbol, timeframe)
LEFT JOIN holes USING (symbol, timeframe)
LEFT JOIN refused USING (symbol, timeframe)
LEFT JOIN restated USING (symbol, timeframe)
LEFT JOIN series USING (symbol, timeframe)
JOIN (SELECT symbol, retired FROM instruments) USING (symbol)
ORDER BY 1, 2

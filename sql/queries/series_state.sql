-- Where the series in use of each active instrument stands.
SELECT symbol, timeframe, calendar, last_closed_at, overdue_at, on_schedule, others, split_at, ratio
FROM instruments
LEFT JOIN series USING (symbol, timeframe)
LEFT JOIN (SELECT symbol, string_agg(timeframe, ' and ' ORDER BY timeframe) AS others FROM series GROUP BY ALL) USING (symbol)
LEFT JOIN (
    SELECT symbol, timeframe, max(ts) AS split_at, arg_max(ratio, ts) AS ratio FROM suspected_splits GROUP BY ALL
) USING (symbol, timeframe)
WHERE NOT retired
ORDER BY symbol

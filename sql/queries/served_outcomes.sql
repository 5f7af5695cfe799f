-- Served forecasts of the symbols that are still forecast, with what happened.
SELECT
    symbol, asset_class, horizon, origin_ts, target_ts, mode, model_name, p10, p50, p90,
    last_close * (1 + realized_return) AS outcome,
    outcome BETWEEN p10 AND p90 AS covered
FROM served_forecasts
JOIN instruments USING (symbol)
LEFT JOIN labels USING (symbol, horizon, origin_ts, target_ts)
WHERE forecast AND NOT retired
ORDER BY symbol, horizon, origin_ts

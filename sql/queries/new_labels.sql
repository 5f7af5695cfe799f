-- Outcomes that are new or restated. Both prices come from today's bars, so a split changes no return.
-- A target bar that never came leaves its forecast unlabelled.
WITH series AS (
    SELECT symbol, closed_at, close, lead(open) OVER (PARTITION BY symbol ORDER BY ts) AS next_open
    FROM bars JOIN (SELECT symbol, timeframe FROM instruments) USING (symbol, timeframe)
), outcomes AS (
    SELECT asked.*, target.close / origin.close - 1 AS realized_return,
        target.close / origin.next_open - 1 AS tradable_return
    FROM (SELECT DISTINCT symbol, horizon, origin_ts, target_ts FROM ml_predictions) AS asked
    JOIN series AS origin ON origin.symbol = asked.symbol AND origin.closed_at = asked.origin_ts
    JOIN series AS target ON target.symbol = asked.symbol AND target.closed_at = asked.target_ts
)
SELECT outcomes.*, outcomes.target_ts AS known_at
FROM outcomes LEFT JOIN labels USING (symbol, horizon, origin_ts, target_ts)
WHERE labels.realized_return IS NULL
    OR abs(labels.realized_return - outcomes.realized_return) > 1e-12
    OR abs(labels.tradable_return - outcomes.tradable_return) > 1e-12
ORDER BY outcomes.target_ts, outcomes.symbol, outcomes.horizon, outcomes.origin_ts

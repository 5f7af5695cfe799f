-- Served forecasts and the random walk's loss on the same outcomes, in units of sigma.
SELECT
    classes.asset_class, horizon, (walk.known_at - INTERVAL 1 MICROSECOND)::DATE AS date, walk.y, walk.pinball AS random_walk,
    ln(served.p10 / served.last_close) / walk.sigma AS q10,
    ln(served.p50 / served.last_close) / walk.sigma AS q50,
    ln(served.p90 / served.last_close) / walk.sigma AS q90
FROM served_forecasts AS served
JOIN signal_evaluations AS walk USING (symbol, horizon, origin_ts)
JOIN classes USING (symbol)
WHERE walk.model_name = $baseline AND walk.origin_kind <> 'latest' AND walk.known_at <= $through
ORDER BY origin_ts, symbol, horizon

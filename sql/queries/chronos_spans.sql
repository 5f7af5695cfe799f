-- Chronos-2 beside the random walk, before and after its weights were published.
SELECT
    if(origin_ts < $published, 'before', 'after') AS publication,
    horizon,
    count(*) AS forecasts,
    sum(c.pinball) / sum(w.pinball) AS loss_against_random_walk,
    avg(c.covered::INTEGER) AS coverage
FROM (FROM signal_evaluations WHERE model_name = 'chronos-2' AND origin_kind <> 'latest') c
JOIN (FROM signal_evaluations WHERE model_name = 'random-walk') w USING (symbol, horizon, origin_ts)
GROUP BY ALL
ORDER BY horizon DESC, publication DESC

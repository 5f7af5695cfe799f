SELECT * FROM ml_predictions JOIN (SELECT symbol, asset_class FROM instruments) USING (symbol)
WHERE list_contains($pair::VARCHAR[], model_name)
ORDER BY origin_ts, symbol, horizon, model_name

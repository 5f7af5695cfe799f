-- How many releases or leaders stand behind each channel of the event member.
WITH leaders AS (SELECT leader FROM instruments JOIN series USING (symbol, timeframe))
SELECT
    count_if(headline AND event_type = 'FOMC') AS is_fomc,
    count_if(headline AND event_type = 'CPI') AS is_cpi,
    count_if(headline AND event_type = 'NFP') AS is_nfp,
    count_if(headline AND event_type = 'GDP') AS is_gdp,
    count_if(headline AND event_type = 'PCE') AS is_pce,
    count(actual - forecast) FILTER (headline AND event_type = 'CPI') AS cpi_surprise_z,
    count(actual - previous) FILTER (headline AND event_type = 'FOMC') AS fomc_hawkish_score,
    count(actual - forecast) FILTER (headline AND event_type = 'NFP') AS nfp_surprise_z,
    count_if(event_type = 'EARNINGS') AS is_earnings,
    count_if(event_type = 'FOMC' OR event ILIKE '% rate' OR event ILIKE '%rate decision%') AS is_rate_decision,
    is_fomc AS days_to_fomc_sin,
    is_fomc AS days_to_fomc_cos,
    is_cpi AS days_to_cpi_sin,
    is_cpi AS days_to_cpi_cos,
    (SELECT count_if(leader = 'btc') FROM leaders) AS btc_log_return_1h,
    (SELECT count_if(leader = 'spy') FROM leaders) AS spy_log_return_1h,
    (SELECT count_if(leader = 'dxy') FROM leaders) AS dxy_log_return_1h,
    (SELECT count_if(leader = 'vix') FROM leaders) AS vix_level_z,
    count_if(impact = 'high') AS is_high_impact,
    (SELECT count_if(leader = 'vix') FROM leaders) AS vix_known
FROM releases

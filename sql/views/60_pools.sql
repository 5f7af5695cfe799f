CREATE OR REPLACE VIEW pool_weights AS
SELECT * FROM pool_weight_revisions
WHERE known_at <= as_of()
QUALIFY row_number() OVER (PARTITION BY pool, symbol, ts ORDER BY revision DESC) = 1;

CREATE OR REPLACE VIEW pool_days AS
SELECT * FROM pool_day_revisions
WHERE known_at <= as_of()
QUALIFY row_number() OVER (PARTITION BY pool, day ORDER BY revision DESC) = 1;

CREATE OR REPLACE VIEW pool_fits AS SELECT * FROM pool_fit_records WHERE trained_through <= as_of();

CREATE OR REPLACE VIEW pool_cycles AS SELECT * FROM pool_cycle_records WHERE test_end <= as_of();

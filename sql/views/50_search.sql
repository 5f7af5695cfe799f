CREATE OR REPLACE VIEW folds AS
SELECT * FROM fold_records WHERE known_at <= as_of();

CREATE OR REPLACE VIEW trials AS
SELECT * FROM trial_records WHERE known_at IS NULL OR known_at <= as_of();

CREATE OR REPLACE VIEW promotions AS
SELECT * FROM promotion_records WHERE in_force_from <= as_of();

CREATE OR REPLACE VIEW reserve_openings AS
SELECT * FROM reserve_opening_records WHERE opened_through <= as_of();

-- The verdicts of the latest evaluation.
CREATE OR REPLACE VIEW verdicts AS
SELECT * FROM verdict_records
WHERE known_at <= as_of()
QUALIFY rank() OVER (ORDER BY known_at DESC, edition DESC) = 1;

-- The searches and returns behind those verdicts: of the present revision, on the data as it now stands.
CREATE OR REPLACE VIEW current_folds AS
SELECT * FROM folds WHERE fold_key IN (SELECT unnest(fold_keys) FROM verdicts);

CREATE OR REPLACE VIEW outer_returns AS
SELECT * FROM outer_return_records WHERE score_key IN (SELECT unnest(score_keys) FROM verdicts);

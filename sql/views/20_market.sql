CREATE OR REPLACE VIEW instruments AS SELECT * FROM instrument_list;

CREATE OR REPLACE VIEW bars AS
SELECT * EXCLUDE (superseded_at) FROM bar_revisions
WHERE known_at <= as_of() AND (superseded_at IS NULL OR superseded_at > as_of());

-- A planned release is known ahead, but its figures are not. An unplanned one is unknown until it happens.
CREATE OR REPLACE VIEW releases AS
SELECT
    ts, event_type, event, headline, impact, scheduled, symbol,
    if(ts <= as_of(), actual, NULL) AS actual,
    if(ts <= as_of(), forecast, NULL) AS forecast,
    if(ts <= as_of(), previous, NULL) AS previous
FROM release_revisions
WHERE known_at <= as_of() AND (superseded_at IS NULL OR superseded_at > as_of()) AND (scheduled OR ts <= as_of());

CREATE OR REPLACE VIEW gaps AS SELECT * FROM gap_list WHERE known_at <= as_of();

CREATE OR REPLACE VIEW rejects AS SELECT * FROM rejected_rows WHERE known_at <= as_of();

CREATE OR REPLACE VIEW restatements AS SELECT * FROM restatement_list WHERE known_at <= as_of();

CREATE OR REPLACE VIEW suspected_splits AS SELECT * FROM suspected_split_list WHERE known_at <= as_of();

-- Each distinct declaration of a study.
CREATE TABLE study_revisions (
    study VARCHAR NOT NULL,
    revision INTEGER NOT NULL,
    declaration_key VARCHAR NOT NULL,
    declaration JSON NOT NULL,
    created_at TIMESTAMPTZ NOT NULL
);

-- Each search for an outer block. Numbers run on through revisions, so study and outer_fold name one row.
CREATE TABLE fold_records (
    study VARCHAR NOT NULL,
    revision INTEGER NOT NULL,
    outer_fold INTEGER NOT NULL,
    fold_key VARCHAR NOT NULL,  -- of the data, declaration and code behind the search
    train_start TIMESTAMPTZ NOT NULL,
    train_end TIMESTAMPTZ NOT NULL,
    test_start TIMESTAMPTZ NOT NULL,
    test_end TIMESTAMPTZ NOT NULL,
    params JSON,                -- what the study chose for the block; {} keeps the declared settings
    chosen_trial INTEGER,
    winner_trial INTEGER,
    region_objective DOUBLE,    -- mean J of the winner and its neighbours
    reason VARCHAR,
    overfitting DOUBLE,         -- probability of backtest overfitting among the block's trials
    known_at TIMESTAMPTZ NOT NULL
);

CREATE TABLE trial_records (
    study VARCHAR NOT NULL,
    revision INTEGER NOT NULL,
    outer_fold INTEGER,
    number INTEGER NOT NULL,
    kind VARCHAR NOT NULL,   -- search, declared, neighbour or manual
    family VARCHAR NOT NULL,
    state VARCHAR NOT NULL,  -- complete, pruned or failed
    params JSON NOT NULL,
    seed BIGINT NOT NULL,
    objective DOUBLE,
    seconds DOUBLE NOT NULL,
    data_through TIMESTAMPTZ,
    periods VARCHAR[] NOT NULL,  -- the dates or eras of `returns`
    returns DOUBLE[] NOT NULL,
    metrics JSON NOT NULL,
    error VARCHAR,
    trial_key VARCHAR NOT NULL,
    known_at TIMESTAMPTZ         -- null where the data has no dates
);

-- What a block's choice earned on it, by day and market.
CREATE TABLE outer_return_records (
    study VARCHAR NOT NULL,
    outer_fold INTEGER NOT NULL,
    score_key VARCHAR NOT NULL,
    date DATE NOT NULL,
    market VARCHAR,  -- null for the whole book
    net DOUBLE NOT NULL,
    untuned_net DOUBLE,  -- of the whole book under the declared settings
    cost DOUBLE NOT NULL,
    turnover DOUBLE NOT NULL,
    known_at TIMESTAMPTZ NOT NULL
);

CREATE TABLE promotion_records (
    study VARCHAR NOT NULL,
    params JSON NOT NULL,
    in_force_from TIMESTAMPTZ NOT NULL
);

CREATE TABLE reserve_opening_records (
    opened_through TIMESTAMPTZ NOT NULL,
    reason VARCHAR NOT NULL,
    created_at TIMESTAMPTZ NOT NULL
);

CREATE TABLE verdict_records (
    report_key VARCHAR NOT NULL,
    edition INTEGER NOT NULL,
    study VARCHAR NOT NULL,
    asset_class VARCHAR,
    horizon VARCHAR,
    verdict VARCHAR NOT NULL,
    reason VARCHAR NOT NULL,
    sharpe DOUBLE,
    sharpe_low DOUBLE,
    sharpe_high DOUBLE,
    probabilistic_sharpe DOUBLE,
    deflated_sharpe DOUBLE,
    required DOUBLE NOT NULL,
    days INTEGER NOT NULL,
    effective_days DOUBLE,
    revisions INTEGER NOT NULL,
    tuning_gain DOUBLE,  -- Sharpe ratio of the tuned policy less that of the declared settings
    tuning_gain_low DOUBLE,
    tuning_gain_high DOUBLE,
    band_skill DOUBLE,
    band_p_value DOUBLE,
    band_finding VARCHAR,
    scored_through TIMESTAMPTZ,
    fold_keys VARCHAR[] NOT NULL,
    score_keys VARCHAR[] NOT NULL,
    known_at TIMESTAMPTZ NOT NULL
);

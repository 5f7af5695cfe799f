-- Each current outer block with the trial chosen for it, and what its inner score must be deflated by.
WITH spread AS (
    SELECT study, outer_fold, var_samp(list_avg(returns) / nullif(list_stddev_samp(returns), 0)) AS sharpe_variance
    FROM trials SEMI JOIN current_folds USING (study, outer_fold)
    WHERE state = 'complete'
    GROUP BY ALL
)
SELECT
    folds.study, folds.outer_fold, test_start, folds.params, reason, overfitting, winner_trial, region_objective,
    chosen.objective, chosen.returns, coalesce(sharpe_variance, 0) AS sharpe_variance,
    (
        SELECT count(*) FROM trials
        WHERE trials.study = folds.study AND (trials.outer_fold IS NULL OR trials.data_through <= folds.train_end)
    ) AS ledger_trials
FROM current_folds AS folds
JOIN trials AS chosen
    ON (chosen.study, chosen.outer_fold, chosen.number) = (folds.study, folds.outer_fold, folds.chosen_trial)
LEFT JOIN spread ON (spread.study, spread.outer_fold) = (folds.study, folds.outer_fold)
ORDER BY folds.study, test_start

-- What the nested studies have spent, over all revisions.
SELECT
    study, family, count(DISTINCT revision) AS revisions, count(*) AS trials,
    count(*) FILTER (kind = 'search') AS searched,
    count(*) FILTER (kind = 'neighbour') AS neighbours,
    count(*) FILTER (kind = 'manual') AS manual,
    count(*) FILTER (state = 'pruned') AS pruned,
    count(*) FILTER (state = 'failed') AS failed,
    coalesce(sum((metrics ->> 'folds')::INTEGER), 0)::BIGINT AS folds_scored,
    sum(seconds) AS seconds
FROM trials
WHERE study IN (SELECT study FROM folds WHERE params IS NOT NULL)
GROUP BY ALL
ORDER BY study, family

-- The instant that every view is cut at. Without `SET VARIABLE as_of`, all that is stored shows.
CREATE OR REPLACE MACRO as_of() AS coalesce(getvariable('as_of')::TIMESTAMPTZ, TIMESTAMPTZ 'infinity');

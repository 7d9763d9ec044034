-- An entry is found by its slot: the first 4 bits of its space_key, which are its band, then the first 36 bits
-- of its visitor_key, then 24 more of its space_key. persistence/slots.go gives the reasons, and the same sum in Go.

-- +goose Up

CREATE FUNCTION footprints.space_prefix(space uuid) RETURNS bigint LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN ('x' || left(space::text, 7))::bit(28)::bigint;

CREATE FUNCTION footprints.slot(visitor bigint, space_prefix bigint) RETURNS bigint LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN (space_prefix >> 24 << 60) | ((visitor >> 28 & x'fffffffff'::bigint) << 24) | (space_prefix & x'ffffff'::bigint);

-- A generated column is filled by one rewrite of the table, which leaves no dead rows.
ALTER TABLE footprints.visitors
    DROP CONSTRAINT visitors_pkey,
    ADD slot bigint NOT NULL GENERATED ALWAYS AS (footprints.slot(visitor_key, footprints.space_prefix(space_key))) STORED;
ALTER TABLE footprints.visitors ALTER slot DROP EXPRESSION;
CREATE INDEX visitors_by_slot ON footprints.visitors (slot) WITH (deduplicate_items = off);

-- Postgres refuses to delete from a published table that has neither this nor a primary key.
ALTER TABLE footprints.visitors REPLICA IDENTITY FULL;

-- +goose Down

ALTER TABLE footprints.visitors REPLICA IDENTITY DEFAULT, DROP slot, ADD PRIMARY KEY (visitor_key, space_key);
DROP FUNCTION footprints.slot, footprints.space_prefix;

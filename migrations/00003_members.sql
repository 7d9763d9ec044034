-- A member_key is the first 16 bytes of the SHA-256 of a visitor's id, so its first 8 are the visitor_key.

-- +goose Up

ALTER TABLE footprints.visitors
    ADD source   text NOT NULL DEFAULT '',
    ADD quarters bytea NOT NULL DEFAULT '',      -- the earlier quarter-hours with a visit: varints, counting back from visited_at
    ADD mark     bigint NOT NULL DEFAULT 0,      -- above its space's marks: unread, although dated before seen_at
    ADD hidden   boolean NOT NULL DEFAULT false; -- such a row is left out of spaces.visitors
CREATE INDEX visitors_late ON footprints.visitors (space_key, mark) WHERE mark > 0;

-- All but marks are upper bounds that let a load skip another table. Their defaults rule nothing out.
ALTER TABLE footprints.spaces
    ADD marks         bigint NOT NULL DEFAULT 0,                   -- how often the owner has moved the seen mark
    ADD late_mark     bigint NOT NULL DEFAULT 0,                   -- of visitors.mark
    ADD newest_at     bigint NOT NULL DEFAULT 9223372036854775807, -- of visitors.visited_at
    ADD counted_until bigint NOT NULL DEFAULT 9223372036854775807, -- of counts.last_minute
    ADD keys_until    bigint NOT NULL DEFAULT 9223372036854775807, -- of retry_keys.expiry
    ADD has_blocks    boolean NOT NULL DEFAULT true;

-- A row exists while a member has a profile, or is not visible.
CREATE TABLE footprints.members (
    key           uuid PRIMARY KEY,
    version       bigint NOT NULL,   -- of the latest change to the row
    state_version bigint NOT NULL,   -- of the latest change to its state
    state         smallint NOT NULL, -- 0 visible, 1 hidden, 2 banned
    id            text NOT NULL,     -- empty unless there is a name or data
    name          text NOT NULL,
    data          text NOT NULL      -- a JSON object, or empty
);
CREATE INDEX members_not_visible ON footprints.members (state_version) WHERE state <> 0;

-- Erasures, hides and returns that have yet to reach a member's rows in some partitions.
CREATE TABLE footprints.sweeps (
    version     bigint PRIMARY KEY, -- of the change
    member_key  uuid NOT NULL,
    visitor_key bigint NOT NULL,
    erase       boolean NOT NULL,
    old_state   smallint NOT NULL,
    hidden      boolean NOT NULL,
    remaining   bytea NOT NULL      -- the partitions, a byte each, rising
);
CREATE INDEX sweeps_by_member ON footprints.sweeps (member_key, version);

ALTER TABLE footprints.changes
    ADD member_key uuid NOT NULL DEFAULT '00000000-0000-0000-0000-000000000000',
    -- These describe a step of a sweep: its version, the partitions that it did, and the keys of the spaces that had a row.
    ADD sweep      bigint NOT NULL DEFAULT 0,
    ADD partitions bytea NOT NULL DEFAULT '',
    ADD spaces     bytea NOT NULL DEFAULT '';

-- An erasure reaches each partition at a step of its sweep. Unless one step did them all, this has the version
-- that holds in each partition, and version is only their bound. A missing item is 0.
ALTER TABLE footprints.cutoffs ADD by_partition bigint[];
CREATE INDEX cutoffs_by_until ON footprints.cutoffs (until) WHERE visitor_key <> 0 AND until > 0;

CREATE FUNCTION footprints.member_key(id text) RETURNS uuid LANGUAGE sql STABLE PARALLEL SAFE
RETURN encode(substr(sha256(convert_to(id, 'UTF8')), 1, 16), 'hex')::uuid;

-- +goose StatementBegin
CREATE FUNCTION footprints.unpack_tally(packed bytea) RETURNS TABLE (slot bigint, visits bigint)
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE ROWS 20 AS $$
DECLARE
    number bigint := 0;
    shift integer := 0;
    in_slot boolean := true;
BEGIN
    slot := 0;
    FOR i IN 0 .. length(packed) - 1 LOOP
        number := number | ((get_byte(packed, i) & 127)::bigint << shift);
        shift := shift + 7;
        CONTINUE WHEN get_byte(packed, i) >= 128;
        IF in_slot THEN
            slot := slot + number;
        ELSE
            visits := number;
            RETURN NEXT;
        END IF;
        number := 0;
        shift := 0;
        in_slot := NOT in_slot;
    END LOOP;
END $$;
-- +goose StatementEnd

-- The two views are for SQL and BI tools. Their columns are stable, unlike those of the tables.
CREATE VIEW footprints.visitor_entries AS
SELECT s.id AS space_id, v.visitor_id, coalesce(nullif(m.name, ''), nullif(v.name, '')) AS visitor_name,
    timestamptz 'epoch' + v.visited_at * interval '1 microsecond' AS visited_at, v.visit_count
FROM footprints.spaces s
JOIN footprints.visitors v ON v.space_key = s.key AND v.visited_at > 0
LEFT JOIN footprints.members m ON m.key = footprints.member_key(v.visitor_id)
WHERE NOT v.hidden AND coalesce(m.state, 0) = 0;

CREATE VIEW footprints.daily_visits AS
SELECT s.id AS space_id, date '1970-01-01' + (minute.slot / 1440)::integer AS day, sum(minute.visits)::bigint AS visits
FROM footprints.spaces s,
    LATERAL (SELECT s.minutes UNION ALL SELECT minutes FROM footprints.counts WHERE space_key = s.key) AS packed,
    LATERAL footprints.unpack_tally(packed.minutes) AS minute
WHERE s.id <> ''
GROUP BY 1, 2;

-- +goose Down

DROP VIEW footprints.daily_visits, footprints.visitor_entries;
DROP FUNCTION footprints.unpack_tally, footprints.member_key;
DROP INDEX footprints.cutoffs_by_until;
ALTER TABLE footprints.cutoffs DROP by_partition;
ALTER TABLE footprints.changes DROP member_key, DROP sweep, DROP partitions, DROP spaces;
DROP TABLE footprints.sweeps, footprints.members;
ALTER TABLE footprints.spaces DROP marks, DROP late_mark, DROP newest_at, DROP counted_until, DROP keys_until, DROP has_blocks;
ALTER TABLE footprints.visitors DROP source, DROP quarters, DROP mark, DROP hidden;

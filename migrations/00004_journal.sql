-- A timeline is the part of a journal that one writer produced: a process with a disk journal, or
-- a process with the Postgres journal until it is fenced.

-- +goose Up

-- How far each timeline has been applied to the other tables. Rows are small and stay for ever,
-- because a copy of a data directory may turn up at any time.
CREATE TABLE footprints.checkpoints (
    timeline  text PRIMARY KEY,
    positions bytea NOT NULL -- two varints for each partition: see persistence/checkpoints.go
);

-- From now on, applied only has to rise with each flush, so that a node can tell a restored database.
ALTER TABLE footprints.journals
    ADD COLUMN timeline text, -- the one that the node began last
    ADD COLUMN location text; -- tells that process's data directory from its copies

-- The timelines of the Postgres journal that are being written, or have yet to be replayed.
CREATE TABLE footprints.journal_writers (
    timeline text PRIMARY KEY,
    node     text NOT NULL,
    fenced   boolean NOT NULL DEFAULT false -- its node's leases were taken away, so it accepts no more frames
);

-- Each row is one commit's records. It is deleted by the next flush, so compressing it would be wasted.
CREATE TABLE footprints.journal_frames (
    timeline text COLLATE "C" NOT NULL,
    segment  bigint NOT NULL,
    frame    bigint NOT NULL,
    records  bytea NOT NULL,
    PRIMARY KEY (timeline, segment, frame)
) WITH (toast_tuple_target = 8160);
ALTER TABLE footprints.journal_frames ALTER COLUMN records SET STORAGE EXTERNAL;

-- +goose Down

DROP TABLE footprints.journal_frames, footprints.journal_writers, footprints.checkpoints;
ALTER TABLE footprints.journals DROP COLUMN timeline, DROP COLUMN location;

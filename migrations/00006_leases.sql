-- Servers built for migration 2 cannot work beside later ones. The new names also fence them: such a server uses
-- an old name in each of its writes, so one that was frozen can no longer write.

-- +goose Up

ALTER TABLE footprints.partitions RENAME TO partition_locks;
ALTER TABLE footprints.leases RENAME run TO incarnation;
ALTER TABLE footprints.nodes RENAME run TO incarnation;
ALTER TABLE footprints.nodes RENAME steady TO cluster_time;
ALTER TABLE footprints.nodes ADD journal_in_postgres boolean NOT NULL DEFAULT false;
ALTER TABLE footprints.meta RENAME pruned_version TO pruned_through;

-- +goose Down

ALTER TABLE footprints.meta RENAME pruned_through TO pruned_version;
ALTER TABLE footprints.nodes DROP journal_in_postgres;
ALTER TABLE footprints.nodes RENAME cluster_time TO steady;
ALTER TABLE footprints.nodes RENAME incarnation TO run;
ALTER TABLE footprints.leases RENAME incarnation TO run;
ALTER TABLE footprints.partition_locks RENAME TO partitions;

package stack

import (
	"context"
	"crypto/sha256"
	"slices"
)

const partitions = 256

// awaitSpread waits until every node sees every other with its even share of the partitions.
func (s *Stack) awaitSpread(ctx context.Context) error {
	for _, server := range s.Servers {
		err := server.await(ctx, "an even spread of the partitions", askEvery, func() (bool, error) {
			status, err := server.Status(ctx)
			members, owned := status.Cluster.Members, 0
			for _, member := range members {
				if len(member.Partitions) < partitions/len(s.Servers) {
					return false, err
				}
				owned += len(member.Partitions)
			}
			return len(members) == len(s.Servers) && owned == partitions, err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// Owns says whether the node whose status this is holds the partition of a space.
func (s *Status) Owns(spaceID []byte) bool {
	partition := int(sha256.Sum256(spaceID)[0])
	return slices.ContainsFunc(s.Cluster.Members, func(member Member) bool {
		return member.ID == s.Node.ID && slices.Contains(member.Partitions, partition)
	})
}

package api

import (
	"encoding/json/v2"
	"net/http"

	"footprints/actors"
	"footprints/actors/command"
	"footprints/internal/visit"
)

type statusAnswer struct {
	Node struct {
		ID      string `json:"id"`
		Version string `json:"version"`
		Ready   bool   `json:"ready"`
	} `json:"node"`
	Database struct {
		Up         bool  `json:"up"`
		RestoredAt int64 `json:"restore_noticed_at,omitzero"`
	} `json:"database"`
	Spaces struct {
		Active   int64 `json:"active"`
		Bytes    int64 `json:"bytes"`
		MaxBytes int64 `json:"max_bytes"`
	} `json:"spaces"`
	Journal struct {
		Bytes    int64   `json:"unflushed_bytes"`
		MaxBytes int64   `json:"max_bytes"`
		Oldest   float64 `json:"oldest_unflushed_seconds"`
		Failing  bool    `json:"flush_failing"`
	} `json:"journal"`
	Cluster struct {
		Enabled bool           `json:"enabled"`
		Members []memberAnswer `json:"members"`
		Unclean []memberAnswer `json:"unclean_journals"`
		Unowned int            `json:"unowned_partitions"`
	} `json:"cluster"`
	Access []string `json:"access"`
}

type memberAnswer struct {
	ID         string `json:"id"`
	Address    string `json:"address,omitempty"`
	State      string `json:"state"`
	StartedAt  int64  `json:"started_at"`
	RenewedAt  int64  `json:"renewed_at"`
	Partitions []int  `json:"partitions"`
}

// rights pairs each word of a status's access with a command that stands for it.
var rights = []struct {
	word    string
	example command.Command
}{
	{"read", &command.ListSpaces{}},
	{"record", &command.RecordVisit{}},
	{"change", &command.UpdateMember{}},
	{"export", &command.ExportSpaces{}},
	{"erase", &command.EraseVisitor{}},
	{"backfill", &command.RecordVisit{Backfill: true}},
}

// authorizeOperator guards the reports on the node, which are no commands. They are for whoever may read across all spaces.
func (c *call) authorizeOperator() error { return c.authorize(&command.ListSpaces{}) }

func serveAlive(c *call, _ *route) error {
	c.raw(`{"status":"ok"}`)
	return c.send(http.StatusOK)
}

func serveReady(c *call, route *route) error {
	switch {
	case c.server.isLeaving():
		return errLeaving
	case !c.server.Service.Ready():
		return visit.Errorf(visit.Unavailable, "the node cannot renew its leases")
	}
	return serveAlive(c, route)
}

func serveStatus(c *call, _ *route) (err error) {
	if err := c.authorizeOperator(); err != nil {
		return err
	}
	answer := c.server.describeNode()
	for _, right := range rights {
		if c.authorize(right.example) == nil {
			answer.Access = append(answer.Access, right.word)
		}
	}
	if c.out, err = json.Marshal(answer); err != nil {
		return err
	}
	return c.send(http.StatusOK)
}

func (s *Server) describeNode() *statusAnswer {
	status := s.Service.Status()
	var a statusAnswer
	a.Node.ID, a.Node.Version, a.Node.Ready = status.Journal, s.Version, status.Ready && !s.isLeaving()
	a.Database.Up = status.PostgresUp
	if !status.RestoredAt.IsZero() {
		a.Database.RestoredAt = status.RestoredAt.UnixMilli()
	}
	a.Spaces.Active, a.Spaces.Bytes, a.Spaces.MaxBytes = status.Spaces, status.SpaceBytes, status.MaxSpaceBytes
	backlog := status.Backlog
	a.Journal.Bytes, a.Journal.MaxBytes, a.Journal.Oldest, a.Journal.Failing = backlog.Bytes, backlog.MaxBytes, backlog.Age.Seconds(), backlog.Failing
	a.Cluster.Enabled, a.Cluster.Unowned = status.Clustered, status.Unowned
	a.Cluster.Members, a.Cluster.Unclean = describeMembers(status.Members), describeMembers(status.Unclean)
	return &a
}

func describeMembers(members []actors.Member) []memberAnswer {
	answers := make([]memberAnswer, len(members))
	for i, m := range members {
		answers[i] = memberAnswer{
			ID: m.Journal, Address: m.Address, State: string(m.State), Partitions: m.Partitions,
			StartedAt: m.StartedAt.UnixMilli(), RenewedAt: m.RenewedAt.UnixMilli(),
		}
		if !m.Live {
			answers[i].State = "gone"
		}
	}
	return answers
}

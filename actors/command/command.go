// Package command defines every operation of the service: its fields and result (command.proto),
// and who may send it, where it runs and what makes it valid (the Go files beside it).
package command

//go:generate go run github.com/bufbuild/buf/cmd/buf@v1.76.0 generate

import (
	"errors"

	"google.golang.org/protobuf/proto"
)

// Command is one operation.
type Command interface {
	proto.Message
	Traits() Traits
	// Validate returns a *visit.Error that names the bad field. Postgres accepts whatever passes.
	Validate() error
}

// Traits is what the service must know to authorize, order and deliver a command.
type Traits struct {
	Route Route
	// Subject is the id of the space or the visitor that the command concerns, if it concerns one.
	Subject string
	// Allowed is who may send the command. None means that only nodes may.
	Allowed Role
	// TokenHolder is the one member whose token may send it.
	TokenHolder string
	// ReadsOthers says that the answer also depends on spaces other than Subject.
	ReadsOthers bool
	// Writes says that the command changes something, so that a lost reply leaves its outcome unknown.
	Writes bool
	// Idempotent says that the command may be sent again after a lost reply.
	Idempotent bool
}

// Route says where a command runs.
type Route uint8

const (
	// ToSpace commands go to the actor of the space Subject, in order.
	ToSpace Route = iota + 1
	// ToVisitor commands go to the actor of the visitor Subject.
	ToVisitor
	// ToOwners commands go to the owner of every partition. They implement Scattered.
	ToOwners
	// ToDatabase commands read what only Postgres holds, from the node that took the request.
	ToDatabase
	// SpaceChange commands commit to Postgres, and then wait until the owner of the space Subject knows.
	SpaceChange
	// MemberChange commands do the same for the visitor Subject, and every owner.
	MemberChange
	// ToNode commands are addressed to one node, which serves them outside any actor.
	ToNode
)

// Scattered is a command that each owner answers for its own partitions.
type Scattered interface {
	Command
	GetPartitions() []byte
	// For returns a copy of the command for these partitions.
	For(partitions []byte) Scattered
}

// Reply is the answer to one command. Result has the type that command.proto names, unless Err is set.
type Reply struct {
	Result proto.Message
	// Err is a *visit.Error by the time that a caller of the service sees it.
	Err error
}

var (
	// ErrNotOwner means that a command reached no owner and did nothing, so it may be sent again.
	ErrNotOwner = errors.New("not the owner of the partition")
	// ErrNoAnswer means that a command was sent to another node, and may or may not have been carried out.
	ErrNoAnswer = errors.New("the owner of the partition did not answer")
)

// Fail gives every reply the same error, which may be nil.
func Fail(replies []Reply, err error) {
	for i := range replies {
		replies[i] = Reply{Err: err}
	}
}

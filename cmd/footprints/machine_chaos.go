//go:build chaos

package main

import "footprints/internal/testkit/chaos/switches"

func init() {
	board := switches.Own()
	machine.fs, machine.clock = board.FS(machine.fs), board.Clock(machine.clock)
}

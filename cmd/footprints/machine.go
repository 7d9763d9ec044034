package main

import (
	"footprints/internal/visit"
	"footprints/persistence/journal"
)

// machine is what the server takes from the computer that it runs on. Only a build with the chaos tag changes it.
var machine = struct {
	fs    journal.FS
	clock visit.Clock
}{journal.OS{}, visit.SystemClock()}

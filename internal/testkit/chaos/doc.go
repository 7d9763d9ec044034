// Package chaos runs real footprints processes under traffic and faults, records every request and
// answer, and checks that history against the promises in docs/guarantees.md. It holds only tests.
//
// Faults outside the process are signals, proxies and triggers in the database. Those inside it come
// from package switches, whose clock and file system a binary gets only with the build tag chaos.
package chaos

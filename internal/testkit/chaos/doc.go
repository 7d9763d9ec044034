// Package chaos runs real footprints processes under traffic and faults, records every request and
// answer, and checks that history against the promises in docs/guarantees.md. It holds only tests.
//
// Faults outside the process are signals, proxies and triggers in the database. Those inside it come
// from the wrappers in testdata, which are built into a binary of the test's own.
package chaos

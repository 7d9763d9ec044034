package console_test

import (
	"fmt"
	"syscall"

	"footprints/internal/testkit/apitest"
	"footprints/internal/testkit/pgtest"
	"footprints/internal/testkit/proctest"
)

func testPostgresDown(p page) {
	database := pgtest.NewProxy(p, pgtest.URL(p))
	p.api = apitest.New(p, proctest.Start(p, "--database-url", database.URL()).URL)
	p.addVisitors("bob", 2)
	p.api.IDs("bob")
	database.Cut()
	defer database.Restore()

	p.openSpace("bob")
	p.Shows(names, "2", "1")
	p.Click("#ranges [value=year]")
	p.says("#trend .alert", "could not be loaded")
	p.Shows("#reading", "")

	database.Restore()
	p.Click("#ranges [value=day]")
	p.Shows("#reading strong, #trend .alert", "2 visits")
}

func testServerDown(p page) {
	args := []string{"--database-url", pgtest.URL(p), "--data-dir", p.TempDir(), "--listen", proctest.FreeAddr(p)}
	server := proctest.Start(p, args...)
	p.api = apitest.New(p, server.URL)
	p.api.Visit("bob", "ann")
	p.openSpace("bob")
	p.Shows(names, "ann")

	server.Kill()
	p.Shows("#live", "Reconnecting")
	p.Click("#lists [value=blocks]")
	p.Shows(names)
	p.says("#people .alert", "The server did not answer.")
	p.Shows("#people .empty")

	proctest.Start(p, args...)
	p.Shows("#live, #people .empty", "Live", "Nobody is blocked.")
}

func testServerHung(p page) {
	server := proctest.Start(p, "--database-url", pgtest.URL(p))
	p.api = apitest.New(p, server.URL)
	p.openSpace("bob")
	p.Shows("#health", "Healthy")
	server.Signal(syscall.SIGSTOP)
	p.Shows("#health, #live", "Not answering", "Reconnecting")
	server.Signal(syscall.SIGCONT)
	p.Shows("#health, #live", "Healthy", "Live")
}

// A browser opens six connections to a server, and six streams would take them all.
func testSixTabs(p page) {
	p.openSpace("tab0")
	last := p
	for i := 1; i < 6; i++ {
		last = page{p.Sibling(), p.api}
		last.openSpace(fmt.Sprint("tab", i))
	}
	last.Click("#test-send")
	last.Shows(names, "ann")

	p.Log("A tab that gave up its stream still follows its space.")
	p.Shows("#live", "Polling")
	p.api.Visit("tab0", "ben")
	p.Shows(names, "ben")
}

package main_test

import (
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"footprints/internal/testkit/pgtest"
	"footprints/internal/testkit/proctest"
)

const nextSecret = "the secret that comes next"

func TestClusterRefusesBadSettings(t *testing.T) {
	t.Parallel()
	database := pgtest.URL(t)
	member := newFleet(t, unhurried, database).nodes[0]
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer taken.Close()

	fill := strings.NewReplacer("DB", "--database-url="+database, "DIR", "--data-dir="+t.TempDir(),
		"SECRET", "--cluster-secret="+fleetSecret, "LISTEN", "--cluster-listen=127.0.0.1:0", "TAKEN", taken.Addr().String())
	for flags, want := range map[string]string{
		"DB DIR SECRET":                          "--cluster-secret needs --cluster-listen",
		"DB DIR --cluster-secret-file=secret":    "--cluster-secret-file needs --cluster-listen",
		"DB DIR --cluster-advertise=127.0.0.1:1": "--cluster-advertise needs --cluster-listen",
		"DB DIR":                                 "start every server with --cluster-listen",

		"LISTEN SECRET DIR":               "needs --database-url",
		"LISTEN SECRET DB --journal=disk": "--journal disk cannot go with --cluster-listen",
		"LISTEN DB DIR":                   "--cluster-secret must have at least 16 bytes",

		"LISTEN DB DIR --cluster-secret=fifteen-letters":  "--cluster-secret must have at least 16 bytes",
		"LISTEN DB SECRET --cluster-secret=short":         "--cluster-secret must have at least 16 bytes",
		"LISTEN DB DIR --cluster-secret=not-their-secret": "--cluster-secret has no secret in common",

		"SECRET DB DIR --cluster-listen=7400":                                 "--cluster-listen must be HOST:PORT",
		"SECRET DB DIR --cluster-listen=127.0.0.1:70000":                      "--cluster-listen must be HOST:PORT",
		"SECRET DB DIR --cluster-listen=:7400":                                "--cluster-advertise must say",
		"SECRET DB DIR --cluster-listen=[::]:7400":                            "--cluster-advertise must say",
		"SECRET DB DIR --cluster-listen=TAKEN":                                "--cluster-listen: failed to listen",
		"SECRET DB DIR --cluster-listen=TAKEN --cluster-advertise=localhost":  "--cluster-advertise must be HOST:PORT",
		"SECRET DB DIR --cluster-listen=TAKEN --cluster-advertise=0.0.0.0:80": "--cluster-advertise must name one host",
		"SECRET DB DIR LISTEN --cluster-advertise=127.0.0.1:7400":             "--cluster-listen needs a port",
	} {
		args := []string{"serve", "--listen=127.0.0.1:0"}
		for flag := range strings.FieldsSeq(flags) {
			args = append(args, fill.Replace(flag))
		}
		if _, stderr, code := proctest.Run(t, "", args...); code == 0 || !strings.Contains(stderr, want) || strings.Count(stderr, "\n")-strings.Count(stderr, "level=INFO") != 1 {
			t.Errorf("%s: exit code %d and %q, want one line with %q", flags, code, stderr, want)
		}
	}
	member.Visit("bob", "ann")
	if cluster := member.status().Cluster; len(cluster.Members) != 1 || len(cluster.Unclean) != 0 {
		t.Errorf("refused nodes left a trace: %+v", cluster)
	}
}

func TestClusterNodeThatSleptThroughANewSecretStops(t *testing.T) {
	t.Parallel()
	database := pgtest.URL(t)
	link := pgtest.NewProxy(t, database)
	f := newFleet(t, shortLease, link.URL(), database)
	sleeper, placed := f.nodes[0], f.settle()
	home := placed.spaceOn(sleeper, "home")
	sleeper.Visit(home, "ann")
	link.Cut()
	f.settle(f.nodes[1])
	f.stop(f.nodes[1])
	f.secret = "--cluster-secret=" + nextSecret
	f.start(f.nodes[1])

	link.Restore()
	if code := sleeper.Wait(); code == 0 || !strings.Contains(sleeper.Logs(), "--cluster-secret has no secret in common") {
		t.Errorf("the node with the old secret ended with %d", code)
	}
	f.settle(f.nodes[1])
	proctest.Eventually(t, "its last visit to show", func() bool { return f.nodes[1].IDs(home) == "ann" })
}

func TestClusterRotatesItsSecretByRollingRestarts(t *testing.T) {
	t.Parallel()
	database := pgtest.URL(t)
	f := newFleet(t, unhurried, database, database)
	traffic := f.startTraffic()
	both := filepath.Join(t.TempDir(), "secrets")
	if err := os.WriteFile(both, []byte(nextSecret+"\r\n"+fleetSecret+"\r\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	for i, secret := range []string{
		"--cluster-secret=" + fleetSecret + ", " + nextSecret, "--cluster-secret-file=" + both,
		"--cluster-secret=" + nextSecret, "--cluster-secret=" + nextSecret,
	} {
		f.secret = secret
		f.stop(f.nodes[i%2])
		f.start(f.nodes[i%2])
		f.settle()
		traffic.flow()
	}
	traffic.finish()
	for _, failure := range traffic.failures {
		t.Error(failure)
	}
	_, stderr, code := proctest.Run(t, "", "serve", "--listen=127.0.0.1:0", "--cluster-listen=127.0.0.1:0", "--database-url", database, "--cluster-secret", fleetSecret)
	if code == 0 || !strings.Contains(stderr, "no secret in common") {
		t.Errorf("a node with the old secret ended with %d and %q", code, stderr)
	}
}

package api_test

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"footprints/actors/command"
	"footprints/api"
	"footprints/internal/localpg/child"
	"footprints/internal/testkit/apitest"
	"footprints/internal/testkit/proctest"
	"footprints/internal/visit"
)

// startNginx runs deploy/nginx.conf in front of a server. Beside its two sites it runs
// a careless one, which decodes paths and speaks HTTP/1.0, as nginx has long done by default.
func startNginx(t *testing.T, upstream apitest.Client) (ownHost, subPath, careless apitest.Client) {
	t.Helper()
	example, err := os.ReadFile("../deploy/nginx.conf")
	must(t, err)
	addresses := []string{proctest.FreeAddr(t), proctest.FreeAddr(t), proctest.FreeAddr(t)}
	sites := strings.Replace(string(example), "127.0.0.1:8080", strings.TrimPrefix(upstream.URL, "http://"), 1)
	for _, address := range addresses[:2] {
		sites = strings.Replace(sites, "listen 80;", "listen "+address+";", 1)
	}
	sites += fmt.Sprintf("server { listen %s; location / { proxy_pass %s/; proxy_http_version 1.0; } }\n", addresses[2], upstream.URL)
	for _, kind := range []string{"client_body", "proxy", "fastcgi", "uwsgi", "scgi"} {
		sites += kind + "_temp_path " + kind + ";\n"
	}
	dir := t.TempDir()
	config := filepath.Join(dir, "nginx.conf")
	must(t, os.WriteFile(config, []byte("daemon off; master_process off; pid nginx.pid; events {} http { access_log off;\n"+sites+"}"), 0o600))

	program, err := exec.LookPath("nginx")
	if err != nil {
		program = "/usr/sbin/nginx" // which is off an ordinary user's PATH on Debian
	}
	nginx := exec.Command(program, "-p", dir, "-c", config, "-e", "stderr")
	nginx.Stderr = t.Output()
	exited, err := child.Start(nginx, syscall.SIGKILL)
	must(t, err)
	t.Cleanup(func() {
		_ = nginx.Process.Kill()
		<-exited
	})
	proctest.Eventually(t, "nginx to listen", func() bool {
		conn, err := net.Dial("tcp", addresses[2])
		return err == nil && conn.Close() == nil
	})
	return apitest.New(t, "http://"+addresses[0]), apitest.New(t, "http://"+addresses[1]+"/footprints"), apitest.New(t, "http://"+addresses[2])
}

func TestTheNginxExamplePassesEverythingOnAsItWasSent(t *testing.T) {
	t.Parallel()
	s := newServer(t, withAllKeys)
	ownHost, subPath, careless := startNginx(t, s.Client)
	for _, c := range []apitest.Client{as(ownHost, "full"), as(subPath, "full")} {
		events := watch(c)
		c.Visit("bob", "ann")
		events.expect(`event: visit data: {"visitor_id":"ann","visited_at":1772971200000}`)
		for _, space := range []string{"alice", "/alice", "a/b", "a%2Fb", "a b?c#é"} {
			c.Visit(space, "by "+space)
			if ids := as(s.Client, "full").IDs(space); ids != "by "+space {
				t.Errorf("%q lists %q", space, ids)
			}
		}
		c.Must(204, "DELETE", "/spaces/bob/visitors/..%2F..%2Falice", "")
		c.Must(204, "DELETE", "/spaces/%2Falice", "")
		runBatch(as(careless, "full"), "DELETE /spaces/bob/visitors/..%2F..%2Falice")
		if ids := c.IDs("alice"); ids != "by alice" {
			t.Errorf("removing other ids left alice with %q", ids)
		}
		c.Must(200, "POST", "/batch", batchOf()+strings.Repeat(" ", 3<<20))
		c.Must(200, "GET", "/", "")
		c.Must(200, "GET", "/widget.js", "")
	}
}

func TestNginxDoesNotPublishAServerWithoutKeys(t *testing.T) {
	t.Parallel()
	ownHost, subPath, careless := startNginx(t, newServer(t, nil).Client)
	for _, c := range []apitest.Client{ownHost, subPath, careless} {
		expectProblem(c, 403, visit.Forbidden, "DELETE", "/spaces/bob", "", "proxy")
		c.Must(200, "GET", "/readyz", "")
	}
}

func TestAnExportThatFailsMidwayFailsThroughNginxToo(t *testing.T) {
	t.Parallel()
	_, direct := newFake(t, func(config *api.Config, f *fakeService) {
		withTokens(config, f)
		f.answer = func(_ context.Context, c command.Command) command.Reply {
			switch c := c.(type) {
			case *command.GetMember:
				return command.Reply{Result: &command.Member{}}
			case *command.ExportSpaces:
				if c.After != "" {
					return command.Reply{Err: visit.Errorf(visit.Unavailable, "Postgres is down")}
				}
				page := &command.Relations{More: true}
				for range c.Limit {
					page.Rows = append(page.Rows, &command.Relation{Id: "bob", Name: strings.Repeat("x", 200)})
				}
				return command.Reply{Result: page}
			}
			return f.fixedReply(c)
		}
	})
	ownHost, subPath, careless := startNginx(t, direct)
	for _, c := range []apitest.Client{direct, ownHost, subPath, careless} {
		if answer, err := as(c, "full").Try("GET", "/visitors/ann/export", ""); err == nil && answer.Status == 200 {
			t.Errorf("through %s, %d bytes passed for the whole export", c.URL, len(answer.Body))
		}
	}
}

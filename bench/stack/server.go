package stack

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"sync"
	"time"

	"footprints/bench/load"
)

var (
	listening   = regexp.MustCompile(`listening on (?:http://)?(127\.0\.0\.1:\d+|unix:.+)\s`)
	valkeyReady = regexp.MustCompile(`(?i)ready to accept connections`)
	heapAlloc   = regexp.MustCompile(`(?m)^# HeapAlloc = (\d+)$`)
	clients     = sync.Map{} // from an address to its *http.Client
)

// Server is a running Footprints or peer.
type Server struct {
	*Process
	Addr      string
	DataDir   string // Footprints only
	debugAddr string // Footprints only
}

// Status is the part of GET /status that the benchmark reads. Peers give only the unflushed bytes.
type Status struct {
	Node    struct{ ID string }
	Spaces  struct{ Active int }
	Journal struct {
		UnflushedBytes *int64  `json:"unflushed_bytes"`
		OldestSeconds  float64 `json:"oldest_unflushed_seconds"`
	}
	Cluster struct{ Members []Member }
}

// Member is one node of a cluster.
type Member struct {
	ID         string
	Partitions []int
}

func (s *Server) start(ctx context.Context, dir string, cmd *exec.Cmd) error {
	process, err := startProcess(dir, cmd)
	if err != nil {
		return err
	}
	match, err := process.awaitOutput(ctx, listening)
	if err != nil {
		return err
	}
	s.Process, s.Addr = process, match[1]
	return nil
}

// Get decodes the JSON answer to a GET, which must be 200.
func (s *Server) Get(ctx context.Context, path string, into any) error {
	body, err := fetch(ctx, s.Addr, path)
	if err != nil {
		return err
	}
	return json.Unmarshal(body, into)
}

// HasBatchRoute is false for a release from before POST /batch.
func (s *Server) HasBatchRoute(ctx context.Context) (bool, error) {
	conn, err := load.Dial(ctx, s.Addr)
	if err != nil {
		return false, err
	}
	defer conn.Close()
	status, _, err := conn.Do(&load.Request{Method: http.MethodGet, Path: []byte("/batch")})
	return status != http.StatusNotFound, err
}

// Status reads GET /status.
func (s *Server) Status(ctx context.Context) (Status, error) {
	var status Status
	err := s.Get(ctx, "/status", &status)
	if err == nil && status.Journal.UnflushedBytes == nil {
		err = fmt.Errorf("the status of %s has no journal.unflushed_bytes", s.Addr)
	}
	return status, err
}

// LiveHeap is the heap in use after forced collections: two, because pools survive one.
func (s *Server) LiveHeap(ctx context.Context) (bytes int, err error) {
	var profile []byte
	for range 2 {
		if profile, err = fetch(ctx, s.debugAddr, "/debug/pprof/heap?gc=1&debug=1"); err != nil {
			return 0, err
		}
	}
	match := heapAlloc.FindSubmatch(profile)
	if match == nil {
		return 0, fmt.Errorf("the heap profile of %s has no HeapAlloc", s.Addr)
	}
	return strconv.Atoi(string(match[1]))
}

// Profile starts a CPU profile; save ends it and writes it to path. net/http/pprof wants the length
// in advance, but also stops when the request is cancelled, which closing our half of the connection does.
func (s *Server) Profile(ctx context.Context, path string) (save func() error, err error) {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", s.debugAddr)
	if err != nil {
		return nil, err
	}
	_, sendErr := fmt.Fprintf(conn, "GET /debug/pprof/profile?seconds=3600 HTTP/1.1\r\nHost: %s\r\n\r\n", s.debugAddr)
	return func() error {
		defer func() { _ = conn.Close() }()
		if sendErr != nil {
			return sendErr
		}
		if err := conn.(*net.TCPConn).CloseWrite(); err != nil {
			return err
		}
		profile, err := okBody(http.ReadResponse(bufio.NewReader(conn), nil)) //nolint:bodyclose // okBody does
		if err != nil {
			return fmt.Errorf("CPU profile: %w", err)
		}
		return os.WriteFile(path, profile, 0o600)
	}, nil
}

func clientOf(addr string) *http.Client {
	client, _ := clients.LoadOrStore(addr, &http.Client{Timeout: 2 * time.Minute, Transport: &http.Transport{
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			socket, _, err := load.Connect(ctx, addr)
			return socket, err
		},
	}})
	return client.(*http.Client)
}

func fetch(ctx context.Context, addr, path string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://localhost"+path, nil)
	if err != nil {
		return nil, err
	}
	body, err := okBody(clientOf(addr).Do(request)) //nolint:bodyclose // okBody does
	if err != nil {
		return nil, fmt.Errorf("GET %s: %w", path, err)
	}
	return body, nil
}

func okBody(response *http.Response, err error) ([]byte, error) {
	if err != nil {
		return nil, err
	}
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s: %s", response.Status, body)
	}
	return body, err
}

package main_test

import (
	"bufio"
	"fmt"
	"net"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"footprints/internal/testkit/apitest"
	"footprints/internal/testkit/pgtest"
	"footprints/internal/testkit/proctest"
)

// These benchmarks need Linux. Each measures once, so run them with -benchtime 1x. With -short they only check themselves.

type streamServer struct{ apitest.Client }

func startStreamServer(b *testing.B) streamServer {
	server := proctest.Start(b, "--database-url", pgtest.URL(b), "--max-memory", "2.5GiB")
	return streamServer{apitest.New(b, server.URL)}
}

func (s streamServer) metric(name string) float64 {
	text := s.Must(200, "GET", "/metrics", "").Body
	value, _ := strconv.ParseFloat(regexp.MustCompile(`\n` + name + ` (\S+)`).FindStringSubmatch(text)[1], 64)
	return value
}

// open begins streams, and then reads nothing more from them.
func (s streamServer) open(count int, space func(i int) string) {
	for i := range count {
		// One address has too few ports for 50,000 connections.
		dialer := net.Dialer{LocalAddr: &net.TCPAddr{IP: net.IPv4(127, 0, 0, byte(1+i/5000))}}
		conn, err := dialer.Dial("tcp", strings.TrimPrefix(s.URL, "http://"))
		if err != nil {
			s.T.Fatal(err)
		}
		s.T.Cleanup(func() { _ = conn.Close() })
		_, _ = fmt.Fprintf(conn, "GET /spaces/%s/events HTTP/1.1\r\nHost: localhost\r\n\r\n", space(i))
		if status, err := bufio.NewReader(conn).ReadString('\n'); !strings.Contains(status, " 200 ") {
			s.T.Fatalf("stream %d got %q, %v", i, status, err)
		}
	}
}

// sendQueueBytes adds up what the kernel has yet to send on the server's sockets.
func (s streamServer) sendQueueBytes() (total uint64) {
	port, _ := strconv.Atoi(s.URL[strings.LastIndex(s.URL, ":")+1:])
	table, err := os.ReadFile("/proc/net/tcp")
	if err != nil {
		s.T.Fatal(err)
	}
	for _, row := range regexp.MustCompile(fmt.Sprintf(`: \w+:%04X \S+ \w+ (\w+):`, port)).FindAllSubmatch(table, -1) {
		queued, _ := strconv.ParseUint(string(row[1]), 16, 64)
		total += queued
	}
	return total
}

// BenchmarkIdleStreams holds 50,000 streams, or as many as the open-file limit allows, each on a space of its own.
func BenchmarkIdleStreams(b *testing.B) {
	startStreamServer(b).holdIdleStreams(b, strconv.Itoa)
}

func (s streamServer) holdIdleStreams(b *testing.B, space func(i int) string) {
	count, period := min(50_000, int(s.metric("footprints_max_event_streams"))), 30*time.Second
	if testing.Short() {
		count, period = 10, time.Second/10
	}
	emptyBytes := s.metric("process_resident_memory_bytes")
	s.open(count, space)
	cpu := s.metric("process_cpu_seconds_total")
	time.Sleep(period)
	fullBytes := s.metric("process_resident_memory_bytes")
	b.ReportMetric(s.metric("footprints_event_streams"), "streams")
	b.ReportMetric(fullBytes/(1<<20), "resident-MiB")
	b.ReportMetric((fullBytes-emptyBytes)/float64(count)/(1<<10), "KiB/stream")
	b.ReportMetric((s.metric("process_cpu_seconds_total")-cpu)/period.Seconds(), "cores")
}

// BenchmarkStalledReaders posts 100 visits a second to a space with 1,000 readers that never read.
func BenchmarkStalledReaders(b *testing.B) {
	s := startStreamServer(b)
	readers, seconds := 1000, 60
	if testing.Short() {
		readers, seconds = 10, 1
	}
	s.open(readers, func(int) string { return "bob" })
	cpu, start, pace := s.metric("process_cpu_seconds_total"), time.Now(), time.Tick(10*time.Millisecond)
	var peakQueued uint64
	for i := range 100 * seconds {
		<-pace
		if s.Visit("bob", strconv.Itoa(i)); i%100 == 99 {
			peakQueued = max(peakQueued, s.sendQueueBytes())
		}
	}
	b.ReportMetric((s.metric("process_cpu_seconds_total")-cpu)/time.Since(start).Seconds(), "cores")
	b.ReportMetric(float64(peakQueued)/(1<<20), "peak-queued-MiB")
	b.ReportMetric(s.metric("footprints_event_streams"), "readers-left")
}

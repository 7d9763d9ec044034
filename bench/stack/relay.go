package stack

import (
	"bufio"
	"encoding/binary"
	"io"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
)

// Relay stands between Footprints and Postgres. It can delay the traffic, as a distant
// server would, and it counts queries. It listens on a socket that only this user can reach.
type Relay struct {
	url              string
	dir              string
	listener         net.Listener
	network, address string
	delay            atomic.Int64 // one way, in nanoseconds
	queries          atomic.Int64
}

func newRelay(databaseURL string) (*Relay, error) {
	config, err := pgconn.ParseConfig(databaseURL)
	if err != nil {
		return nil, err
	}
	r := &Relay{}
	r.network, r.address = pgconn.NetworkAddress(config.Host, config.Port)
	if r.dir, err = os.MkdirTemp("", "relay"); err != nil {
		return nil, err
	}
	if r.listener, err = net.Listen("unix", filepath.Join(r.dir, ".s.PGSQL.5432")); err != nil {
		return nil, err
	}
	query := url.Values{"host": {r.dir}, "port": {"5432"}, "user": {config.User}, "sslmode": {"disable"}}
	r.url = "postgres:///" + config.Database + "?" + query.Encode()
	go func() {
		for {
			client, err := r.listener.Accept()
			if err != nil {
				return
			}
			go r.serve(client)
		}
	}()
	return r, nil
}

// SetRoundTrip adds this much to the time that Postgres takes to answer.
func (r *Relay) SetRoundTrip(d time.Duration) { r.delay.Store(int64(d / 2)) }

// Queries counts the round trips that have run statements so far. Statements sent together count once.
func (r *Relay) Queries() int64 { return r.queries.Load() }

func (r *Relay) close() {
	_ = r.listener.Close()
	_ = os.RemoveAll(r.dir)
}

func (r *Relay) serve(client net.Conn) {
	server, err := net.Dial(r.network, r.address)
	if err != nil {
		_ = client.Close()
		return
	}
	toServer, toClient := r.delayLine(server), r.delayLine(client)
	go func() {
		defer close(toClient.pieces)
		_, _ = io.Copy(toClient, server)
	}()
	defer close(toServer.pieces)
	r.count(bufio.NewReaderSize(io.TeeReader(client, toServer), 64<<10))
}

// count reads a client's messages to their end. All but the first start with a type.
func (r *Relay) count(messages *bufio.Reader) {
	var head [5]byte
	executed := false
	for want := head[1:]; ; want = head[:] {
		if _, err := io.ReadFull(messages, want); err != nil {
			return
		}
		const simpleQuery, execute, sync = 'Q', 'E', 'S'
		if head[0] == simpleQuery || head[0] == execute && !executed {
			r.queries.Add(1)
		}
		executed = head[0] == execute || executed && head[0] != sync
		if _, err := messages.Discard(int(binary.BigEndian.Uint32(head[1:])) - 4); err != nil {
			return
		}
	}
}

// delayLine delivers each write late, without holding up the writes behind it.
type delayLine struct {
	delay  *atomic.Int64
	pieces chan piece
}

type piece struct {
	data []byte
	due  time.Time
}

func (r *Relay) delayLine(to net.Conn) delayLine {
	line := delayLine{&r.delay, make(chan piece, 1024)}
	go func() {
		defer to.Close()
		for p := range line.pieces {
			time.Sleep(time.Until(p.due))
			_, _ = to.Write(p.data) // the reader of a broken connection sees the error too
		}
	}()
	return line
}

func (l delayLine) Write(data []byte) (int, error) {
	l.pieces <- piece{append([]byte(nil), data...), time.Now().Add(time.Duration(l.delay.Load()))}
	return len(data), nil
}

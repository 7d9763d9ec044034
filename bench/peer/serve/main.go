// Command serve runs one peer: the floor, Postgres alone given -database-url, or Valkey + Postgres given -valkey too.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"net/http"
	"runtime"
	"runtime/debug"
	"time"

	"footprints/api"
	"footprints/bench/peer"
)

func main() {
	url := flag.String("database-url", "", "the Postgres to store visits in")
	socket := flag.String("valkey", "", "the Unix socket of Valkey")
	limit := flag.Int("limit", 6000, "visits in a minute, for a space and for a visitor")
	flag.Parse()
	// The ballast is never touched. It keeps a peer's small heap from being collected many times a second.
	ballast := make([]byte, 16<<20)
	debug.SetGCPercent(400)

	ctx := context.Background()
	handler, err := open(ctx, *url, *socket, *limit)
	if err != nil {
		log.Fatal(err)
	}
	listener, err := api.Listen("127.0.0.1:0")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("The peer is listening on http://%s\n", listener.Addr())
	err = http.Serve(listener, handler) //nolint:gosec // timeouts would cost the peer CPU, and it serves only the benchmark
	runtime.KeepAlive(ballast)
	log.Fatal(err)
}

func open(ctx context.Context, url, socket string, limit int) (http.Handler, error) {
	if url == "" {
		return peer.Floor(), nil
	}
	db, err := peer.OpenPostgres(ctx, url)
	if err != nil {
		return nil, err
	}
	if socket == "" {
		return peer.Handler(db, time.Now), nil
	}
	valkey, err := peer.OpenValkey(ctx, socket, db, limit, limit)
	if err != nil {
		return nil, err
	}
	go func() { log.Fatal(valkey.KeepFlushing(ctx)) }()
	return peer.Handler(valkey, time.Now), nil
}

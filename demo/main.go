// Command demo runs a small example site, and a throwaway Footprints server behind it. `make demo` starts it.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"
)

func main() {
	port := flag.Int("port", 8090, "the site's port on 127.0.0.1; 0 picks a free one")
	binary := flag.String("footprints", "bin/footprints", "the server's binary")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	err := run(ctx, *port, *binary)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, port int, binary string) error {
	// Anyone can be any member here, so the site never listens beyond loopback.
	listener, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", port))
	if err != nil {
		return fmt.Errorf("%w; choose another port with --port", err)
	}
	defer listener.Close()
	port = listener.Addr().(*net.TCPAddr).Port
	origin := fmt.Sprint("http://127.0.0.1:", port)

	server, err := startServer(binary, origin, fmt.Sprint("http://localhost:", port))
	if err != nil {
		return err
	}
	defer server.stop()
	site, err := newSite(server.url, server.appKey, server.tokenSecret)
	if err != nil {
		return err
	}
	if err := site.seed(ctx, origin); err != nil {
		return err
	}

	web := &http.Server{Handler: site.handler(), ReadHeaderTimeout: 10 * time.Second}
	defer web.Close()
	failed := make(chan error, 1)
	go func() { failed <- web.Serve(listener) }()
	fmt.Printf("The demo is at %s/\nIts Footprints server is at %s. Ctrl-C stops both, and deletes their data.\n", origin, server.url)
	select {
	case <-ctx.Done():
		return nil
	case err := <-failed:
		return err
	case <-server.exited:
		if ctx.Err() != nil {
			return nil
		}
		return errors.New("the Footprints server has stopped")
	}
}

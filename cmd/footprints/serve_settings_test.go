package main

import (
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"testing"
)

func TestAFileIsLoadedOnlyOnceItHasSettled(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "keys")
	var loaded []string
	r := &reloader{files: []string{path}, load: func() error {
		text, err := os.ReadFile(path)
		loaded = append(loaded, string(text))
		return err
	}}
	for _, content := range []string{"h", "half", "half and whole", "", "", ""} {
		if content != "" {
			if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		r.poll(slog.New(slog.DiscardHandler), false)
	}
	if got := fmt.Sprintf("%q", loaded); got != `["half and whole"]` {
		t.Errorf("loaded %s", got)
	}
}

func TestOriginsAreWrittenAsBrowsersSendThem(t *testing.T) {
	t.Parallel()
	origins, err := (&serveCommand{CORSOrigin: []string{"HTTPS://Example.com:443/", " http://localhost:8080"}}).corsOrigins()
	if got := fmt.Sprint(origins, err); got != "[https://example.com http://localhost:8080] <nil>" {
		t.Errorf("got %s", got)
	}
}

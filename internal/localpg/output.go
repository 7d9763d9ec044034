package localpg

import (
	"bytes"
	"context"
	"log/slog"
	"strings"
)

const tailLines = 6

// output passes what Postgres prints on to our log, so that it has no log file
// to grow, and keeps the last lines to explain a failure.
type output struct {
	log     *slog.Logger
	partial []byte
	last    []string
}

func (o *output) Write(p []byte) (int, error) {
	o.partial = append(o.partial, p...)
	for {
		line, rest, found := bytes.Cut(o.partial, []byte("\n"))
		if !found {
			return len(p), nil
		}
		o.partial = rest
		o.add(string(line))
	}
}

func (o *output) add(line string) {
	level := slog.LevelDebug
	if strings.HasPrefix(line, "PANIC:") || strings.Contains(line, "terminated by signal") {
		level = slog.LevelWarn
	}
	o.log.Log(context.Background(), level, "postgres", "line", line)
	o.last = append(o.last, line)
	o.last = o.last[max(0, len(o.last)-tailLines):]
}

// tail may be called only after the process has been waited for.
func (o *output) tail() string { return strings.Join(o.last, "; ") }

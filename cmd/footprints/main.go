// Command footprints runs the "who visited my space" service, and the tools that go with it.
package main

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"runtime"
	"runtime/debug"
	"strings"
	"syscall"
	"time"

	"github.com/alecthomas/kong"
)

// version is set by release builds.
var version string

type commandLine struct {
	LogFormat string     `enum:"text,json" default:"text" help:"Format of the log on standard error: text or json."`
	LogLevel  slog.Level `default:"info" placeholder:"info" help:"Least level that is logged: debug, info, warn or error."`

	Serve   serveCommand   `cmd:"" help:"Run the service."`
	Migrate migrateCommand `cmd:"" help:"Apply, list or undo the SQL migrations."`
	Import  importCommand  `cmd:"" help:"Bring in rows from a database or a file, undo an import, or restore an export."`
	Export  exportCommand  `cmd:"" help:"Write all data as JSON Lines, for import to restore."`
	Drain   drainCommand   `cmd:"" help:"Flush the journal of a node that will not return, and retire it."`
	Version versionCommand `cmd:"" help:"Print the version."`
}

func main() {
	var line commandLine
	parser := kong.Must(&line,
		kong.Name("footprints"),
		kong.Description(`Footprints records who visited each space of a social site, and lists the recent visitors.`),
		kong.DefaultEnvars("FOOTPRINTS"),
		kong.ConfigureHelp(kong.HelpOptions{Compact: true}),
	)
	args := os.Args[1:]
	if len(args) == 0 {
		args = []string{"--help"}
	}
	command, err := parser.Parse(args)
	if err != nil {
		exit(2, err)
	}
	command.BindTo(interruptible(), (*context.Context)(nil))
	if err := command.Run(line.logger()); err != nil {
		exit(1, err)
	}
}

func exit(code int, err error) {
	fmt.Fprintln(os.Stderr, "footprints:", strings.Join(strings.Fields(strings.ReplaceAll(err.Error(), "\n", "; ")), " "))
	os.Exit(code)
}

// interruptible ends at the first signal. A later one kills the process, which the journal makes safe.
func interruptible() context.Context {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// One Ctrl-C can arrive twice, from the terminal and from a parent that passes it on.
	context.AfterFunc(ctx, func() { time.AfterFunc(time.Second, stop) })
	return ctx
}

func (l *commandLine) logger() *slog.Logger {
	options := &slog.HandlerOptions{Level: l.LogLevel}
	if l.LogFormat == "json" {
		return slog.New(slog.NewJSONHandler(os.Stderr, options))
	}
	return slog.New(slog.NewTextHandler(os.Stderr, options))
}

type versionCommand struct{}

func (versionCommand) Run() error {
	fmt.Printf("footprints %s (%s, %s/%s)\n", currentVersion(), runtime.Version(), runtime.GOOS, runtime.GOARCH)
	return nil
}

func currentVersion() string {
	if info, ok := debug.ReadBuildInfo(); ok && version == "" {
		return info.Main.Version
	}
	return version
}

package main

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"syscall"
	"time"
)

// pollInterval is how often files are checked for changes. Unlike a watch, polling needs no special case for
// a file that is replaced by a rename, or whose symbolic link is switched, as Kubernetes and certbot do.
const pollInterval = 250 * time.Millisecond

// reloader keeps one setting in step with its files.
type reloader struct {
	flag  string
	files []string
	load  func() error

	// loaded is the state of the files at the last load, and polled at the last poll.
	loaded, polled string
	failure        string // of the last load
}

// newReloader must be called before the files are first read, so that it notices a change made just after.
func newReloader(flag string, load func() error, files ...string) *reloader {
	r := &reloader{flag: flag, files: files, load: load}
	r.loaded, _ = r.state()
	return r
}

// state changes whenever one of the files does. ok is false if one is a pipe or the like, which can be read only once.
func (r *reloader) state() (state string, ok bool) {
	for _, file := range r.files {
		info, err := os.Stat(file)
		switch {
		case err != nil:
			state += "missing;"
		case !info.Mode().IsRegular() && !info.IsDir():
			return "", false
		default:
			state += fmt.Sprintln(info.Sys().(*syscall.Stat_t).Ino, info.Size(), info.ModTime().UnixNano())
		}
	}
	return state, true
}

// poll loads files that have changed, once they have stayed the same since the last poll and so are not half written.
// It also retries a load that failed, since the cure may be a change to another file or to this one's permissions.
func (r *reloader) poll(logger *slog.Logger, forced bool) {
	state, ok := r.state()
	settled, changed := state == r.polled, state != r.loaded
	r.polled = state
	due := forced || settled && (changed || r.failure != "")
	if !ok || !due {
		return
	}
	lastFailure := r.failure
	r.loaded, r.failure = state, ""
	if err := r.load(); err != nil {
		if r.failure = err.Error(); forced || changed || r.failure != lastFailure {
			logger.Error("could not reload a file, so its old values stay in force", "flag", r.flag, "error", err)
		}
	} else {
		logger.Info("reloaded", "flag", r.flag)
	}
}

// keepReloading runs until ctx ends.
func keepReloading(ctx context.Context, logger *slog.Logger, hangups <-chan os.Signal, reloaders []*reloader) {
	if len(reloaders) == 0 {
		return
	}
	ticker := time.NewTicker(pollInterval)
	defer ticker.Stop()
	for {
		forced := false
		select {
		case <-ctx.Done():
			return
		case <-hangups:
			forced = true
		case <-ticker.C:
		}
		for _, r := range reloaders {
			r.poll(logger, forced)
		}
	}
}

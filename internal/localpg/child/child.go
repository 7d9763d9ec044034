// Package child starts processes that do not outlive their parent.
package child

import (
	"os/exec"
	"runtime"
	"syscall"
)

// Start starts cmd and waits for it in the background. Once exited is closed,
// cmd.ProcessState is set. On Linux the kernel sends the child orphanSignal if
// this process dies first, however it dies; other systems have no such signal.
func Start(cmd *exec.Cmd, orphanSignal syscall.Signal) (exited <-chan struct{}, err error) {
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{}
	}
	setOrphanSignal(cmd.SysProcAttr, orphanSignal)
	started, done := make(chan error), make(chan struct{})
	go func() {
		defer close(done)
		// The signal comes when the starting thread ends, so keep that thread.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := cmd.Start()
		started <- err
		if err == nil {
			_ = cmd.Wait()
		}
	}()
	return done, <-started
}

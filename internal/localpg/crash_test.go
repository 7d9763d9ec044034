package localpg

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"footprints/internal/localpg/child"
	"footprints/internal/testkit/proctest"
)

// ownerVariable makes the test binary a server that owns the Postgres in the named folder.
const ownerVariable = "LOCALPG_TEST_OWN"

func TestMain(m *testing.M) {
	if dir := os.Getenv(ownerVariable); dir != "" {
		if _, err := Start(context.Background(), dir, quiet); err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
		_, _ = io.Copy(io.Discard, os.Stdin)
		return
	}
	os.Exit(m.Run())
}

// startOwner returns the owner's pid, and a function that kills it.
func startOwner(t *testing.T, dir string) (pid int, killOwner func()) {
	t.Helper()
	cmd := exec.Command(os.Args[0])
	cmd.Env = append(os.Environ(), ownerVariable+"="+dir)
	cmd.Stderr = os.Stderr
	_, err := cmd.StdinPipe()
	must(t, err)
	exited, err := child.Start(cmd, syscall.SIGKILL)
	must(t, err)
	killOwner = func() {
		_ = cmd.Process.Kill()
		<-exited
	}
	t.Cleanup(killOwner)
	return cmd.Process.Pid, killOwner
}

func attach(t *testing.T, dir string) (url string) {
	t.Helper()
	proctest.Eventually(t, "the owner's Postgres", func() (ok bool) {
		url, ok = Attach(t.Context(), dir)
		return ok
	})
	return url
}

func kill(t *testing.T, pid int) {
	t.Helper()
	must(t, syscall.Kill(pid, syscall.SIGKILL))
}

func exists(path ...string) bool {
	_, err := os.Stat(filepath.Join(path...))
	return err == nil
}

func TestRecoversFromKills(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()

	t.Log("the owner is killed during initdb")
	_, killOwner := startOwner(t, dir)
	proctest.Eventually(t, "initdb to begin", func() bool { return exists(dir, initFolder, "PG_VERSION") || exists(dir, dataFolder) })
	killOwner()
	// This is what a killed initdb leaves, having had no chance to tidy up.
	must(t, os.MkdirAll(filepath.Join(dir, initFolder, "leftover"), 0o700))
	owner, killOwner := startOwner(t, dir)
	expect(t, attach(t, dir), writeRow, "row")

	t.Log("Ctrl-C for the owner's group does not reach Postgres")
	ownerGroup, err := syscall.Getpgid(owner)
	must(t, err)
	if group, err := syscall.Getpgid(postmasterPid(t, dir)); err != nil || group == ownerGroup {
		t.Errorf("Postgres is in process group %d, %v; its owner in %d", group, err, ownerGroup)
	}

	t.Log("the owner is killed")
	killOwner()
	if runtime.GOOS == "linux" {
		proctest.Eventually(t, "Postgres to follow its owner", func() bool { return !exists(dir, dataFolder, pidFile) })
	}
	s := startServer(t, dir, quiet)
	expect(t, s.URL(), readRow, "row")
	must(t, s.Stop())

	t.Log("both are killed, and the pid goes to another process of the same user")
	owner, killOwner = startOwner(t, dir)
	attach(t, dir)
	proctest.Eventually(t, "the pid file", func() bool { _, ready := (&home{dir: dir}).postmaster(); return ready })
	must(t, syscall.Kill(owner, syscall.SIGSTOP))
	pid := postmasterPid(t, dir)
	kill(t, pid)
	killOwner()
	// A pid is free for another process only once the kill has taken effect.
	proctest.Eventually(t, "the postmaster to die", func() bool { return !(&home{dir: dir, port: defaultPort}).listening(t.Context()) })
	bystander := reusePid(t, dir, pid)
	s = startServer(t, dir, quiet)
	expect(t, s.URL(), readRow, "row")
	select {
	case <-bystander:
		t.Error("the process that had the old pid was ended")
	default:
	}
	must(t, s.Stop())

	t.Log("the pid file was never written")
	must(t, os.WriteFile(filepath.Join(dir, dataFolder, pidFile), nil, 0o600))
	expect(t, startServer(t, dir, quiet).URL(), readRow, "row")
}

// reusePid makes the stale lock files name a live process in place of old.
func reusePid(t *testing.T, dir string, old int) (exited <-chan struct{}) {
	t.Helper()
	runAs, err := unprivilegedOwner(dir)
	must(t, err)
	cmd := exec.Command("sleep", "600")
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: runAs}
	exited, err = child.Start(cmd, syscall.SIGKILL)
	must(t, err)
	t.Cleanup(func() { _ = cmd.Process.Kill() })
	for _, name := range []string{pidFile, socketName(defaultPort) + ".lock"} {
		path := filepath.Join(dir, dataFolder, name)
		text, err := os.ReadFile(path)
		must(t, err)
		must(t, os.WriteFile(path, []byte(strings.Replace(string(text), strconv.Itoa(old), strconv.Itoa(cmd.Process.Pid), 1)), 0o600))
	}
	return exited
}

// Where there is no signal for orphans, the next start finds Postgres still running.
func TestStopsAPostgresThatOutlivedItsServer(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	orphan, err := Launch(t.Context(), Config{Dir: dir, Throwaway: true, Log: quiet})
	must(t, err)
	t.Cleanup(orphan.Crash)
	expect(t, orphan.URL(), writeRow, "row")
	expect(t, startServer(t, dir, quiet).URL(), readRow, "row")
	<-orphan.exited
	if !orphan.cmd.ProcessState.Success() {
		t.Errorf("the orphan was not stopped cleanly: %v", orphan.failure())
	}
}

// A service account has no home and next to no environment. Root, which takes
// another path through the code, becomes nobody for this.
func TestAsAServiceAccount(t *testing.T) {
	t.Parallel()
	dir, err := os.MkdirTemp("", "localpg")
	must(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	must(t, os.Chmod(dir, 0o755))
	binary := filepath.Join(dir, "test")
	must(t, exec.Command("install", "-m", "755", os.Args[0], binary).Run())

	cmd := exec.Command(binary, "-test.run", "AwkwardPlace|RecoversFromKills")
	cmd.Dir, cmd.Env = dir, []string{"PATH=" + os.Getenv("PATH")}
	if os.Geteuid() == 0 {
		const nobody = 65534
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
	}
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
}

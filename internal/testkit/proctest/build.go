package proctest

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/gofrs/flock"
)

// Binary returns the path of the footprints binary, built from this checkout
// once for each test binary.
func Binary(t testing.TB) string {
	t.Helper()
	path, err := build()
	if err != nil {
		t.Fatal(err)
	}
	return path
}

// build keeps the binary in the checkout's .cache folder, where packages under
// test share one link step and a test that dies leaves no litter.
var build = sync.OnceValues(func() (string, error) {
	out, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}", "footprints").Output()
	if err != nil {
		return "", fmt.Errorf("find the module's folder: %w", err)
	}
	root := strings.TrimSpace(string(out))
	path := filepath.Join(root, ".cache", "proctest", "footprints")
	if err := os.MkdirAll(filepath.Dir(path), 0o750); err != nil {
		return "", err
	}
	lock := flock.New(path + ".lock")
	if err := lock.Lock(); err != nil {
		return "", err
	}
	defer lock.Close()

	// A profile would compile every dependency a second time.
	next := path + ".next"
	cmd := exec.Command("go", "build", "-buildvcs=false", "-o", next, "./cmd/footprints")
	cmd.Dir = root
	if out, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("build cmd/footprints: %w\n%s", err, out)
	}
	if err := publish(next, path); err != nil {
		return "", err
	}
	return path, noteSources(root)
})

// publish replaces path in one step, since other test binaries may be starting it.
func publish(built, path string) error {
	link := path + ".link"
	_ = os.Remove(link)
	if err := os.Link(built, link); err != nil {
		return err
	}
	return os.Rename(link, path)
}

// noteSources touches every file of the binary. `go test` caches a result by the
// files that the test looked at, and cannot see what the compiler read.
func noteSources(root string) error {
	const files = `{{if and .Module .Module.Main}}{{$dir := .Dir}}{{$dir}}
{{range .EmbedFiles}}{{$dir}}/{{.}}
{{end}}{{end}}`
	cmd := exec.Command("go", "list", "-buildvcs=false", "-deps", "-f", files, "./cmd/footprints")
	cmd.Dir = root
	out, err := cmd.Output()
	if err != nil {
		return fmt.Errorf("list the sources of cmd/footprints: %w", err)
	}
	for path := range strings.Lines(string(out) + filepath.Join(root, "go.mod")) {
		// Opening a folder records the size and time of each file in it.
		if f, err := os.Open(strings.TrimSpace(path)); err == nil {
			_ = f.Close()
		}
	}
	return nil
}

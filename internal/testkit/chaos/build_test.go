package chaos

import (
	"os/exec"
	"path/filepath"
	"testing"
)

// buildBinary builds footprints with the chaos tag, which puts its disk and clock under the switches.
func buildBinary(t *testing.T) string {
	binary := filepath.Join(t.TempDir(), "footprints")
	cmd := exec.Command("go", "build", "-tags", "chaos", "-buildvcs=false", "-ldflags=-w", "-o", binary, "footprints/cmd/footprints")
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("building with the chaos tag: %v\n%s", err, out)
	}
	return binary
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

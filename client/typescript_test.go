package client_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// TestTypeScript runs typescript/test as a user's program: outside the checkout, against what `npm pack` makes.
func TestTypeScript(t *testing.T) {
	t.Parallel()
	root, err := filepath.Abs("..")
	check(t, err)
	project, modules := t.TempDir(), filepath.Join(root, "node_modules")
	if _, err := os.Stat("typescript/dist"); err != nil {
		t.Fatalf("%v; `make web` builds it", err)
	}
	inProject := func(name string, args ...string) *exec.Cmd {
		cmd := exec.Command(name, args...)
		cmd.Dir = project
		return cmd
	}
	check(t, os.CopyFS(project, os.DirFS("typescript/test")))
	check(t, os.WriteFile(filepath.Join(project, "package.json"), []byte(`{"type": "module"}`), 0o600))

	// The one dependency is packed too, so that the test needs no network.
	tarballs := run(t, inProject("npm", "pack", "--silent", "--ignore-scripts",
		filepath.Join(root, "client", "typescript"), filepath.Join(modules, "eventsource-parser")))
	run(t, inProject("npm", append([]string{"install", "--offline", "--no-audit", "--ignore-scripts"}, strings.Fields(tarballs)...)...))
	run(t, inProject(filepath.Join(modules, ".bin", "tsc"), "--strict", "--target", "es2023", "--module", "nodenext",
		"--typeRoots", filepath.Join(modules, "@types"), "--types", "node", "rules.test.ts", "server.test.ts"))

	const key = "a-key-for-the-typescript-tests"
	server := serve(t, "--flush-interval", "50ms", "--api-key", key, "--token-secret", tokenSecret)
	tests := inProject("node", "--test", "--test-reporter", "spec", "rules.test.js", "server.test.js")
	tests.Env = append(os.Environ(), "FOOTPRINTS_URL="+server.URL, "FOOTPRINTS_KEY="+key, "FOOTPRINTS_TOKEN_SECRET="+tokenSecret)
	t.Log(run(t, tests))
}

func run(t testing.TB, cmd *exec.Cmd) (stdout string) {
	t.Helper()
	var stderr strings.Builder
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", cmd, err, out, &stderr)
	}
	return string(out)
}

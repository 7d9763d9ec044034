package chaos

import (
	"encoding/json"
	"go/ast"
	"go/build"
	"go/parser"
	"go/token"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
)

// wrapped names the functions that the files in testdata stand in front of, by package folder.
var wrapped = map[string][]string{
	"persistence/journal": {"datasync", "reserve"},
	"internal/visit":      {"SystemClock"},
}

// buildBinary builds footprints with each wrapped function renamed to original_NAME, and its wrapper
// added to the package. A function that is gone fails here, and one whose signature changed fails to compile.
func buildBinary(t *testing.T) string {
	root, err := filepath.Abs("../../..")
	must(t, err)
	work := t.TempDir()
	replace := map[string]string{}
	for folder, names := range wrapped {
		pkg, err := build.ImportDir(filepath.Join(root, folder), 0)
		must(t, err)
		replace[filepath.Join(pkg.Dir, "chaos.go")] = filepath.Join(root, "internal/testkit/chaos/testdata", pkg.Name+".go")
		var found []string
		for _, file := range pkg.GoFiles {
			source, renamed := rename(t, filepath.Join(pkg.Dir, file), names)
			if len(renamed) > 0 {
				edited := filepath.Join(work, pkg.Name+"_"+file)
				must(t, os.WriteFile(edited, source, 0o600))
				replace[filepath.Join(pkg.Dir, file)], found = edited, append(found, renamed...)
			}
		}
		if !slices.Equal(slices.Sorted(slices.Values(found)), names) {
			t.Fatalf("testdata/%s.go wraps %v, but %s declares %v", pkg.Name, names, folder, found)
		}
	}
	overlay, err := json.Marshal(map[string]any{"Replace": replace})
	must(t, err)
	overlayPath, binary := filepath.Join(work, "overlay.json"), filepath.Join(work, "footprints")
	must(t, os.WriteFile(overlayPath, overlay, 0o600))
	cmd := exec.Command("go", "build", "-overlay", overlayPath, "-buildvcs=false", "-ldflags=-w", "-o", binary, "./cmd/footprints")
	cmd.Dir = root
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("building with the wrappers in testdata: %v\n%s", err, out)
	}
	return binary
}

func rename(t *testing.T, path string, names []string) (source []byte, renamed []string) {
	source, err := os.ReadFile(path)
	must(t, err)
	files := token.NewFileSet()
	file, err := parser.ParseFile(files, path, source, parser.SkipObjectResolution)
	must(t, err)
	for _, declaration := range slices.Backward(file.Decls) {
		if f, ok := declaration.(*ast.FuncDecl); ok && slices.Contains(names, f.Name.Name) {
			source = slices.Insert(source, files.Position(f.Name.Pos()).Offset, []byte("original_")...)
			renamed = append(renamed, f.Name.Name)
		}
	}
	return source, renamed
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

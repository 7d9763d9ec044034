package localpg

import (
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strconv"
)

const (
	anyVersion    = 0
	oldestVersion = 15
)

// packagedBins are where package managers put Postgres, mostly off PATH.
var packagedBins = []string{
	"/usr/lib/postgresql/*/bin",
	"/usr/pgsql-*/bin",
	"/usr/lib64/pgsql/postgresql-*/bin",
	"/opt/homebrew/opt/postgresql*/bin",
	"/usr/local/opt/postgresql*/bin",
	"/home/linuxbrew/.linuxbrew/opt/postgresql*/bin",
}

var versionPattern = regexp.MustCompile(`\(PostgreSQL\) (\d+)`)

// Program returns the path of a program of the newest installed Postgres, such
// as initdb or pg_dump. If there is none, the error says how to install it.
func Program(name string) (string, error) {
	bin, err := findBin(context.Background(), anyVersion)
	if err != nil {
		return "", err
	}
	path, err := exec.LookPath(filepath.Join(bin, name))
	if err != nil {
		return "", fmt.Errorf("%w; %s", err, installHint(anyVersion))
	}
	return path, nil
}

// findBin returns the folder of the given major version, or of the newest for anyVersion.
func findBin(ctx context.Context, want int) (string, error) {
	best, bestVersion := "", oldestVersion-1
	for _, bin := range candidateBins() {
		version := majorVersion(ctx, bin)
		if version > bestVersion && (want == anyVersion || version == want) {
			best, bestVersion = bin, version
		}
	}
	switch {
	case ctx.Err() != nil:
		return "", ctx.Err()
	case best != "":
		return best, nil
	case want == anyVersion:
		return "", fmt.Errorf("no Postgres server of version %d or later is installed; %s", oldestVersion, installHint(want))
	default:
		return "", fmt.Errorf("the data was written by Postgres %d, which is not installed; %s", want, installHint(want))
	}
}

func candidateBins() []string {
	var bins []string
	for _, pattern := range packagedBins {
		matches, _ := filepath.Glob(pattern)
		bins = append(bins, matches...)
	}
	if path, err := exec.LookPath("postgres"); err == nil {
		if path, err = filepath.EvalSymlinks(path); err == nil {
			bins = append(bins, filepath.Dir(path))
		}
	}
	return bins
}

// majorVersion is 0 for a folder that holds no working server.
func majorVersion(ctx context.Context, bin string) int {
	out, _ := exec.CommandContext(ctx, filepath.Join(bin, "postgres"), "--version").Output()
	match := versionPattern.FindSubmatch(out)
	if match == nil {
		return 0
	}
	version, _ := strconv.Atoi(string(match[1]))
	return version
}

func installHint(version int) string {
	apt, dnf, brew := "postgresql", "postgresql-server", "postgresql@17"
	if version != anyVersion {
		v := strconv.Itoa(version)
		apt, dnf, brew = "postgresql-"+v, "postgresql"+v+"-server", "postgresql@"+v
	}
	if runtime.GOOS == "darwin" {
		return fmt.Sprintf("install it with `brew install %s`", brew)
	}
	return fmt.Sprintf("install it with `sudo apt-get install %s`, `sudo dnf install %s` or `brew install %s`", apt, dnf, brew)
}

package main

import (
	"fmt"
	"math"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"footprints/internal/visit"
)

// duration is a time.Duration that may also be given in days.
type duration struct{ time.Duration }

func (d *duration) UnmarshalText(text []byte) (err error) {
	const mostDays = 100 * 365
	if count, inDays := strings.CutSuffix(string(text), "d"); inDays {
		days, err := strconv.ParseFloat(count, 64)
		if d.Duration = time.Duration(days * float64(visit.Day)); err == nil && days >= 0 && days <= mostDays {
			return nil
		}
	} else if d.Duration, err = time.ParseDuration(string(text)); err == nil && d.Duration >= 0 && d.Duration <= mostDays*visit.Day {
		return nil
	}
	return fmt.Errorf("%q is not a length of time such as 500ms, 5s, 15m, 12h or 90d", text)
}

type byteSize int64

func (b *byteSize) UnmarshalText(text []byte) error {
	size, err := humanize.ParseBytes(string(text))
	if err != nil || size == 0 || size > math.MaxInt64/100 {
		return fmt.Errorf("%q is not a size such as 512MiB or 2GiB", text)
	}
	*b = byteSize(size)
	return nil
}

// readSecrets adds the lines of the file that --FLAG-file names, if any, to the values of --FLAG.
func readSecrets(flag, path string, values ...string) ([]string, error) {
	if path == "" {
		return values, nil
	}
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("--%s-file: %w", flag, err)
	}
	given := len(values)
	for line := range strings.Lines(strings.TrimPrefix(string(text), "\uFEFF")) {
		if line = strings.TrimSpace(line); line != "" {
			values = append(values, line)
		}
	}
	if len(values) == given {
		return nil, fmt.Errorf("--%s-file: %s is empty", flag, path)
	}
	return values, nil
}

// readSecret is readSecrets for a flag with one value.
func readSecret(flag, path, value string) (string, error) {
	if path == "" {
		return value, nil
	}
	lines, err := readSecrets(flag, path)
	switch {
	case err != nil:
		return "", err
	case value != "":
		return "", fmt.Errorf("--%s and --%[1]s-file are both set; use one", flag)
	case len(lines) > 1:
		return "", fmt.Errorf("--%s-file: %s has more than one line", flag, path)
	}
	return lines[0], nil
}

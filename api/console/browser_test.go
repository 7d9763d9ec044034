package console_test

import (
	"os"
	"testing"

	"footprints/internal/testkit/pgtest"
)

func TestMain(m *testing.M) { os.Exit(pgtest.Main(m)) }

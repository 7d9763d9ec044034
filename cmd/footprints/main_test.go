package main_test

import (
	"os"
	"testing"

	"footprints/internal/testkit/pgtest"
)

// These tests run the real binary. internal/testkit/apitest has the HTTP helpers.
func TestMain(m *testing.M) { os.Exit(pgtest.Main(m)) }

package main_test

import (
	"os"
	"testing"

	"footprints/internal/pgtest"
)

// These tests run the real binary. internal/apitest has the HTTP helpers.
func TestMain(m *testing.M) { os.Exit(pgtest.Main(m)) }

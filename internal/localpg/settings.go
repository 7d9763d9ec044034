package localpg

import (
	"fmt"

	"github.com/KimMachineGun/automemlimit/memlimit"
	"github.com/pbnjay/memory"
)

var privateSettings = []string{
	"listen_addresses=",
	// Relative to the data folder, so that a path of any length can be bound.
	"unix_socket_directories=.",
	"unix_socket_permissions=0700",

	// Statements, their parameters and the text of an ERROR can all quote a
	// visitor's id. The level "log" ranks above "error" here.
	"log_min_messages=log",
	"log_min_error_statement=panic",
	"log_error_verbosity=terse",
	"log_parameter_max_length=0",
	"log_checkpoints=off",
	"log_line_prefix=",
	"logging_collector=off",
}

// Settings are the "name=value" pairs that size Postgres for this machine and
// for a steady stream of upserts, with full durability.
func Settings() []string {
	total := memory.TotalMemory()
	if limit, err := memlimit.FromCgroup(); err == nil && limit > 0 {
		total = min(total, limit)
	}
	megabytes := total >> 20
	return []string{
		"fsync=on",
		"synchronous_commit=on",
		// Most of the memory is left to the service's own cache.
		fmt.Sprintf("shared_buffers=%dMB", min(max(megabytes/8, 32), 1024)),
		fmt.Sprintf("effective_cache_size=%dMB", max(megabytes/2, 64)),
		// After a checkpoint each page touched is logged whole, so keep them rare.
		"max_wal_size=4GB",
		"checkpoint_timeout=15min",
		"random_page_cost=1.1",
		// Compiling a query costs more than any of ours takes to run.
		"jit=off",
	}
}

// Command findpostgres prints the Postgres that the service would run, or fails
// if there is none. It spares scripts/need a second copy of that search.
package main

import (
	"fmt"
	"os"

	"footprints/internal/localpg"
)

func main() {
	path, err := localpg.Program("postgres")
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	fmt.Println(path)
}

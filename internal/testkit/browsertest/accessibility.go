package browsertest

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"

	"github.com/chromedp/chromedp"
)

const listViolations = `axe.run({preload: false, resultTypes: ["violations"], rules: {"target-size": {enabled: true}}})
	.then(({violations}) => violations.flatMap(rule => rule.nodes.map(node => rule.id + " at " + node.target + ": " + node.failureSummary)).join("\n"))`

// CheckAccessibility fails the test if axe-core finds a violation in what the page shows now, open shadow roots included.
// Its rules are those of WCAG 2.2 AA and its own best practices.
func (tab Tab) CheckAccessibility() {
	tab.Helper()
	if tab.Eval("typeof axe") == "undefined" {
		source, err := axeSource()
		if err != nil {
			tab.Fatalf("%v; `make web` installs it", err)
		}
		Run(tab, "load axe-core", chromedp.Evaluate[bool](string(source)+";true"))
	}
	if violations := tab.Eval(listViolations); violations != "" {
		tab.Errorf("axe-core finds:\n%s", violations)
	}
}

var axeSource = sync.OnceValues(func() ([]byte, error) {
	root, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}", "footprints").Output()
	if err != nil {
		return nil, fmt.Errorf("find the module's folder: %w", err)
	}
	return os.ReadFile(filepath.Join(strings.TrimSpace(string(root)), "node_modules", "axe-core", "axe.min.js"))
})

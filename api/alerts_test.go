package api_test

import (
	"os"
	"regexp"
	"strings"
	"testing"
)

func TestAlertRulesNameRealMetrics(t *testing.T) {
	rules, err := os.ReadFile("../deploy/alerts.yml")
	must(t, err)
	s := newServer(t, func(c *testConfig) { c.node.SpaceLimit = 1 })
	s.Visit("bob", "ann")
	s.Must(429, "POST", "/spaces/bob/visits", `{"visitor_id":"cal"}`)
	runBatch(s.Client, "GET /spaces/bob/stats")
	exported := "\n" + s.Must(200, "GET", "/metrics", "").Body

	selectors := regexp.MustCompile(`(footprints_\w+)(\{[^}]*\})?`).FindAllStringSubmatch(string(rules), -1)
	if len(selectors) == 0 {
		t.Fatal("the rules name no metric")
	}
	labels := regexp.MustCompile(`(\w+=)~?"`)
	for _, selector := range selectors {
		series := regexp.MustCompile(`\n` + selector[1] + `[{ ].*`).FindString(exported)
		if series == "" {
			t.Errorf("%s is not exported", selector[1])
		}
		for _, label := range labels.FindAllStringSubmatch(selector[2], -1) {
			if !strings.Contains(series, label[1]) {
				t.Errorf("%s has no label %s", selector[1], label[1])
			}
		}
	}
}

package main

import (
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
	"time"

	"footprints/client"
	"footprints/internal/testkit/pgtest"
	"footprints/internal/testkit/proctest"
)

func TestMain(m *testing.M) { os.Exit(pgtest.Main(m)) }

// TestGuide runs the code of docs/integrating.md. A language's blocks, joined, are a program that prints a token for bob.
func TestGuide(t *testing.T) {
	guide, err := os.ReadFile("../docs/integrating.md")
	if err != nil {
		t.Fatal(err)
	}
	const appKey, secret = "an-app-key-for-the-guide", "a-secret-of-at-least-32-bytes-for-the-guide"
	server := proctest.Start(t, "--database-url", pgtest.URL(t), "--api-key", "a-full-key-for-the-guide", "--app-key", appKey, "--token-secret", secret)

	for language, command := range map[string][]string{"js": {"node", "--input-type=module"}, "php": {"php"}, "python": {"python3"}} {
		t.Run(language, func(t *testing.T) {
			// Each language gets members of its own, with ids that need escaping.
			ann, bob := "ann/é "+language, "bob?é "+language
			var program string
			for _, block := range regexp.MustCompile("(?s)```"+language+"\n(.*?)```").FindAllSubmatch(guide, -1) {
				program += strings.NewReplacer(`"ann"`, `"`+ann+`"`, `"bob"`, `"`+bob+`"`).Replace(string(block[1]))
			}
			var stderr strings.Builder
			cmd := exec.Command(command[0], command[1:]...)
			cmd.Stdin, cmd.Stderr = strings.NewReader(program), &stderr
			cmd.Env = append(os.Environ(), "FOOTPRINTS_URL="+server.URL, "FOOTPRINTS_APP_KEY="+appKey, "FOOTPRINTS_TOKEN_SECRET="+secret)
			token, err := cmd.Output()
			if err != nil {
				t.Fatalf("%s: %v\n%s%s", cmd, err, token, &stderr)
			}

			asBob, err := client.New(server.URL, client.WithKey(string(token)))
			if err != nil {
				t.Fatal(err)
			}
			entry, err := asBob.Visitor(t.Context(), bob, ann)
			if err != nil || entry == nil || entry.Name != "Ann" || !strings.Contains(string(entry.Data), "ann.jpg") {
				t.Fatalf("bob's token reads %+v, %v\n%s", entry, err, &stderr)
			}
			if err := asBob.MarkSeen(t.Context(), bob, time.Time{}); err != nil {
				t.Error(err)
			}
		})
	}
}

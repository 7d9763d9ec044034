package remote

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"regexp"
	"strconv"
	"strings"

	"github.com/redis/rueidis"
)

// ScoreColumn is where a row of a sorted set has its score. Before it come the id in the key, and the member.
const ScoreColumn = 2

// Each round trip asks for about scanKeys sets, and for about scanMembers of each.
const scanKeys, scanMembers = 256, 512

var (
	keyPattern   = regexp.MustCompile(`(?s)^(.*)\{(space_id|visitor_id)\}(.*)$`)
	globSpecials = regexp.MustCompile(`[*?\[\]\\]`)
)

// setScan reads the sorted sets whose keys are an id between a prefix and a suffix.
// SCAN and ZSCAN may return an element twice, so the same row may come more than once.
type setScan struct {
	prefix, suffix string
	out            *output
	sets           int
}

func fetchRedis(ctx context.Context, u *url.URL, s *Source, out *output) error {
	parts := keyPattern.FindStringSubmatch(s.Keys)
	if parts == nil || keyPattern.MatchString(parts[1]) || s.Query+s.Table != "" {
		return errors.New("name the sorted sets with --keys alone, and with one id in the pattern, as in --keys 'visitors:{space_id}'")
	}
	names := []string{"space_id", "visitor_id", "score"}
	if parts[2] == names[1] {
		names[0], names[1] = names[1], names[0]
	}
	if _, err := out.begin(names, make([]bool, len(names))); err != nil {
		return err
	}
	client, err := connectRedis(u)
	if err != nil {
		return err
	}
	defer client.Close()
	scan := &setScan{prefix: parts[1], suffix: parts[3], out: out}
	for _, node := range client.Nodes() {
		// A dedicated connection is never replaced. A new one could reach a restarted server, where the cursor means nothing.
		err := node.Dedicated(func(conn rueidis.DedicatedClient) error {
			return scan.node(ctx, conn, client.Mode() == rueidis.ClientModeCluster)
		})
		if _, fromServer := rueidis.IsRedisErr(err); fromServer {
			return explainRedis(err, fmt.Errorf("the scan failed after %d rows: %w", out.rows, err))
		}
		if err != nil {
			return out.lost(err)
		}
	}
	if scan.sets == 0 {
		return errors.New("no sorted set has such a key; check --keys and the database's number")
	}
	return nil
}

func connectRedis(u *url.URL) (rueidis.Client, error) {
	options, err := rueidis.ParseURL(u.String())
	if err != nil {
		return nil, err
	}
	options.Password = cmp.Or(options.Password, os.Getenv("REDISCLI_AUTH"))
	options.Dialer.Timeout = cmp.Or(options.Dialer.Timeout, connectTimeout)
	options.DisableCache, options.DisableRetry = true, true
	client, err := rueidis.NewClient(options)
	if err != nil {
		return nil, explainRedis(err, cannotConnect(err))
	}
	return client, nil
}

// explainRedis returns otherwise unless err is about the password.
func explainRedis(err, otherwise error) error {
	if text := err.Error(); strings.Contains(text, "WRONGPASS") || strings.Contains(text, "NOAUTH") {
		return wrongPassword(err)
	}
	return otherwise
}

// node reads one server. In a cluster it passes over replicas, whose keys their primaries have too.
func (s *setScan) node(ctx context.Context, conn rueidis.DedicatedClient, inCluster bool) error {
	if inCluster {
		role, err := conn.Do(ctx, conn.B().Role().Build()).AsStrSlice()
		if err != nil || len(role) > 0 && role[0] != "master" {
			return err
		}
	}
	glob := globSpecials.ReplaceAllString(s.prefix, `\$0`) + "*" + globSpecials.ReplaceAllString(s.suffix, `\$0`)
	for cursor := uint64(0); ; {
		page, err := conn.Do(ctx, conn.B().Scan().Cursor(cursor).Match(glob).Count(scanKeys).Type("zset").Build()).AsScanEntry()
		if err != nil {
			return err
		}
		s.sets += len(page.Elements)
		if err := s.readSets(ctx, conn, page.Elements); err != nil || page.Cursor == 0 {
			return err
		}
		cursor = page.Cursor
	}
}

// readSets asks for a page of every set in one round trip, until each is at its end.
func (s *setScan) readSets(ctx context.Context, conn rueidis.DedicatedClient, keys []string) error {
	cursors := make([]uint64, len(keys))
	for len(keys) > 0 {
		commands := make(rueidis.Commands, len(keys))
		for i, key := range keys {
			commands[i] = conn.B().Zscan().Key(key).Cursor(cursors[i]).Count(scanMembers).Build()
		}
		unfinished := 0
		for i, reply := range conn.DoMulti(ctx, commands...) {
			page, err := reply.AsScanEntry()
			if err == nil {
				err = s.addMembers(ctx, keys[i], page.Elements)
			}
			if err != nil {
				return err
			}
			if page.Cursor != 0 {
				keys[unfinished], cursors[unfinished] = keys[i], page.Cursor
				unfinished++
			}
		}
		keys = keys[:unfinished]
	}
	return nil
}

// addMembers takes pairs of a member and its score.
func (s *setScan) addMembers(ctx context.Context, key string, pairs []string) error {
	id, out := key[len(s.prefix):len(key)-len(s.suffix)], s.out
	for ; len(pairs) >= 2; pairs = pairs[2:] {
		score := pairs[1]
		if strings.Contains(score, "e") { // servers write round and large numbers with an exponent
			number, _ := strconv.ParseFloat(score, 64)
			score = strconv.FormatFloat(number, 'f', -1, 64)
		}
		for _, cell := range [...]string{id, pairs[0], score} {
			out.text = append(out.text, cell...)
			out.endCell()
		}
		if err := out.endRow(ctx); err != nil {
			return err
		}
	}
	return nil
}

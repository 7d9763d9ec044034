package importer_test

import (
	"fmt"
	"net"
	"net/url"
	"slices"
	"strings"
	"testing"

	"footprints/internal/importer"
	"footprints/internal/importer/remote"
	"footprints/internal/testkit/mariadbtest"
	"footprints/internal/testkit/pgtest"
	"footprints/internal/testkit/proctest"
	"footprints/internal/testkit/valkeytest"
)

func database(source remote.Source, format importer.Format) file {
	return file{Format: format, input: &importer.Database{Source: source, Progress: func(int) {}}}
}

// expectClearFailures tries a wrong password, and a connection that is cut after the first rows of a long result.
func expectClearFailures(t *testing.T, long remote.Source) {
	t.Helper()
	u, err := url.Parse(long.URL)
	must(t, err)
	wrong, wrongURL := long, *u
	wrongURL.User = url.UserPassword(u.User.Username(), "hunter2")
	wrong.URL = wrongURL.String()
	outcome, _ := database(wrong, importer.Format{}).read(t)
	if !strings.Contains(outcome, "the user or password was refused") || strings.Contains(outcome, "hunter2") {
		t.Errorf("a wrong password gave %q", outcome)
	}

	proxy := pgtest.NewProxy(t, long.URL)
	long.URL = proxy.URL()
	cut := &importer.Database{Source: long, Progress: func(int) { proxy.Cut() }}
	_, err = importer.Read(t.Context(), cut, &importer.Format{}, now, importer.Sink{
		Good: func(*importer.Row) error { return nil },
		Bad:  func(r *importer.Reject) error { return r.Problem },
	})
	if err == nil || !strings.Contains(err.Error(), "the connection was lost after") {
		t.Errorf("a cut connection gave %v", err)
	}
}

func TestReadingMariaDB(t *testing.T) {
	t.Parallel()
	server := mariadbtest.Start(t)
	server.Exec(`CREATE TABLE pre_home_visitor (uid int, vuid bigint unsigned, vusername varchar(30) CHARACTER SET gbk, dateline int);
		INSERT INTO pre_home_visitor VALUES (7, 18446744073709551615, ?, 1700000000), (7, 9, 'NULL', 1700000000), (7, 10, '', 1700000000);
		CREATE TABLE views (space_id text, visitor_id text, stamp timestamp(3), wall datetime, unseen bit(1));
		INSERT INTO views VALUES ('bob', 'ann', '2023-11-15 06:13:20', '2023-11-15 06:13:20', 1)`, `"安\娜" `)
	query := func(sql string) remote.Source {
		return remote.Source{URL: server.URL(), Password: mariadbtest.Password, Query: sql}
	}
	table, none := query(""), importer.Format{}
	table.Table = "site.pre_home_visitor"
	database(table, importer.Format{From: "discuz"}).
		expect(t, `7 18446744073709551615 1700000000000 "安\娜" `, "7 9 1700000000000 NULL", "7 (anonymous) 1700000000000")

	const ids = "SELECT space_id, visitor_id, "
	database(query(ids+"stamp AS visited_at FROM views"), importer.Format{Timezone: "Europe/Berlin"}).expect(t, annRow)
	database(query(ids+"UNIX_TIMESTAMP(wall) AS visited_at, stamp FROM views;"), none).expect(t, annRow)
	database(query(ids+"wall AS visited_at FROM views"), importer.Format{Timezone: "Asia/Shanghai"}).expect(t, annRow)
	database(query(ids+"wall AS visited_at FROM views"), none).expect(t, "row 1: …--timezone")
	database(query("SELECT * FROM views"), columns("visited_at=stamp")).expect(t, annRow, "refused: …unseen")
	database(query("SELECT * FROM views"), columns("visited_at=stamp,anonymous=unseen")).expect(t, "bob (anonymous) 1700000000000")
	database(query("SELECT 1 AS space_id, 1234567890123456701e0 AS visitor_id, 1.7e9 AS visited_at"), none).expect(t, "row 1: …rounded")
	database(query("SELECT * FROM views"), none).expect(t, "refused: …no column visited_at")
	database(query("SELECT * FROM gone"), none).expect(t, "refused: …'site.gone' doesn't exist")
	for _, write := range []string{"DELETE FROM views", "DROP TABLE views"} {
		database(query(write), none).expect(t, "refused: …READ ONLY")
	}
	expectClearFailures(t, query("SELECT 'bob' AS space_id, seq AS visitor_id, 1700000000 AS visited_at FROM seq_1_to_100000000"))
}

func TestReadingPostgres(t *testing.T) {
	t.Parallel()
	site := pgtest.URL(t)
	pgtest.Exec(t, site, `CREATE TABLE user_profile_views (id serial, user_profile_id int, viewed_at timestamp, ip_address inet, user_id int);
		INSERT INTO user_profile_views VALUES (0, 7, '2023-11-14 22:13:20', NULL, 8), (1, 7, '2023-11-14 22:13:20.25', '192.0.2.1', NULL);
		DO $$ BEGIN
			EXECUTE format('ALTER DATABASE %I SET datestyle = German', current_database());
			EXECUTE format('ALTER DATABASE %I SET timezone = ''Asia/Kolkata''', current_database());
		END $$`)
	query, none := func(sql string) remote.Source { return remote.Source{URL: site, Query: sql} }, importer.Format{}
	database(remote.Source{URL: site, Table: "user_profile_views"}, importer.Format{From: "discourse"}).
		expect(t, "7 8 1700000000000", "7 (anonymous) 1700000000250")
	database(query(`SELECT 'bob' AS space_id, 'ann' AS visitor_id, to_timestamp(1700000000) AS visited_at, '\N' AS visitor_name, false AS anonymous`), none).
		expect(t, annRow+` \N`)
	database(query(`SELECT 7 AS visitor_id, '{"a": 1}'::jsonb AS data`), importer.Format{Kind: importer.Profiles}).expect(t, `7 0 {"a":1}`)
	database(remote.Source{URL: site, Table: "gone"}, none).expect(t, `refused: …"gone" does not exist`)
	database(query("DELETE FROM user_profile_views"), none).expect(t, "refused: …read-only")
	database(query("COMMIT; DELETE FROM user_profile_views"), none).expect(t, "refused: …multiple commands")
	expectClearFailures(t, query("SELECT 'bob' AS space_id, generate_series(1, 100000000) AS visitor_id, 1700000000 AS visited_at"))
}

func sortedRows(t *testing.T, source remote.Source) []string {
	t.Helper()
	outcome, _ := database(source, importer.Format{}).read(t)
	return slices.Compact(slices.Sorted(strings.SplitSeq(outcome, "\n")))
}

func TestReadingValkey(t *testing.T) {
	t.Parallel()
	server := valkeytest.Start(t)
	keys := func(pattern string) remote.Source {
		return remote.Source{URL: "redis://" + server.Addr + "/0", Password: valkeytest.Password, Keys: pattern}
	}
	server.Do("ZADD", "[v]:bob:recent", "1700000000", "ann", "1700000000.25", "cy")
	server.Do("ZADD", "[v]:a:b:recent", "1700000000000", "NULL")
	server.Do("ZADD", "v:other:recent", "1700000000", "ann")
	server.Do("SET", "[v]:text:recent", "1")
	if got, want := sortedRows(t, keys("[v]:{space_id}:recent")), []string{"a:b NULL 1700000000000", annRow, "bob cy 1700000000250"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	database(keys("v:{visitor_id}:recent"), importer.Format{}).expect(t, "ann other 1700000000000")
	database(keys("v:{space_id}:recent"), importer.Format{Kind: importer.Blocks}).expect(t, "other ann 1700000000000")
	database(keys("gone:{space_id}"), importer.Format{}).expect(t, "refused: …no sorted set")
	database(keys("v:*"), importer.Format{}).expect(t, "refused: …{space_id}")

	const members = 60_000
	server.Do("EVAL", "for i = 1, ARGV[1] do redis.call('ZADD', 'big:' .. i % 3, 1700000000, 'v' .. i) end return 0", "0", fmt.Sprint(members))
	if got := sortedRows(t, keys("big:{space_id}")); len(got) != members {
		t.Errorf("got %d members of large sets, want %d", len(got), members)
	}
	expectClearFailures(t, keys("big:{space_id}"))
}

func TestReadingEveryNodeOfAValkeyCluster(t *testing.T) {
	t.Parallel()
	nodes := []*valkeytest.Server{valkeytest.Start(t, "--cluster-enabled", "yes"), valkeytest.Start(t, "--cluster-enabled", "yes")}
	nodes[0].Do("CLUSTER", "ADDSLOTSRANGE", "0", "8191")
	nodes[1].Do("CLUSTER", "ADDSLOTSRANGE", "8192", "16383")
	host, port, _ := net.SplitHostPort(nodes[1].Addr)
	nodes[0].Do("CLUSTER", "MEET", host, port, nodes[1].BusPort)
	const spaces = 20
	for i := range spaces {
		proctest.Eventually(t, "a node to take the key", func() bool {
			return slices.ContainsFunc(nodes, func(node *valkeytest.Server) bool {
				return node.Add(fmt.Sprintf("v:{%d}", i), "ann", 1700000000) == nil
			})
		})
	}
	got := sortedRows(t, remote.Source{URL: "valkey://" + nodes[0].Addr, Password: valkeytest.Password, Keys: "v:{{space_id}}"})
	if len(got) != spaces || got[0] != "0 ann 1700000000000" {
		t.Errorf("got %q, want a row for each of %d spaces", got, spaces)
	}
}

func TestAMistypedURLShowsNoPassword(t *testing.T) {
	for _, text := range []string{"mysql://site:123/hunter2@127.0.0.1/db", "redis://:1#hunter2@127.0.0.1", "postgres://site:hunter2%@127.0.0.1", "mongodb://site:hunter2@127.0.0.1"} {
		outcome, _ := database(remote.Source{URL: text, Table: "t"}, importer.Format{}).read(t)
		if strings.Contains(outcome, "hunter2") || !strings.Contains(outcome, "not a valid URL") && !strings.Contains(outcome, "use mysql://") {
			t.Errorf("%s gave %q", text, outcome)
		}
	}
}

package remote

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"
)

// Times then come as ISO 8601, with their offset if their type has one. Reading a large table may outlast a role's usual timeout.
const postgresBegin = `BEGIN READ ONLY; SET LOCAL datestyle = ISO; SET LOCAL statement_timeout = 0`

func fetchPostgres(ctx context.Context, u *url.URL, s *Source, out *output) error {
	statement, err := s.statement(`"`)
	if err != nil {
		return err
	}
	conn, err := connectPostgres(ctx, u)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	if err := conn.Exec(ctx, postgresBegin).Close(); err != nil {
		return err
	}
	// The extended protocol takes only one statement, so the query cannot end the read-only transaction and go on.
	result := conn.ExecParams(ctx, statement, nil, nil, nil, nil)
	var (
		names   []string
		isFloat []bool
	)
	for _, f := range result.FieldDescriptions() {
		names, isFloat = append(names, f.Name), append(isFloat, f.DataTypeOID == pgtype.Float4OID || f.DataTypeOID == pgtype.Float8OID)
	}
	if len(names) == 0 {
		_, err := result.Close()
		return fmt.Errorf("the query failed: %w", cmp.Or(err, errNoResult))
	}
	if _, err := out.begin(names, isFloat); err != nil {
		return err
	}
	for result.NextRow() {
		for _, value := range result.Values() {
			out.text = append(out.text, value...)
			out.endCell()
		}
		if err := out.endRow(ctx); err != nil {
			return err
		}
	}
	if _, err = result.Close(); err == nil {
		return nil
	}
	if conn.IsClosed() {
		return out.lost(err)
	}
	return fmt.Errorf("the query failed after %d rows: %w", out.rows, err)
}

func connectPostgres(ctx context.Context, u *url.URL) (*pgconn.PgConn, error) {
	config, err := pgconn.ParseConfig(u.String())
	if err != nil {
		return nil, errors.New("not a valid Postgres URL") // the library's message could show a password
	}
	config.RuntimeParams["client_encoding"] = "UTF8"
	config.ConnectTimeout = cmp.Or(config.ConnectTimeout, connectTimeout)
	conn, err := pgconn.ConnectConfig(ctx, config)
	const invalidAuthorization = "28"
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok && strings.HasPrefix(refusal.Code, invalidAuthorization) {
		return nil, wrongPassword(refusal)
	}
	if err != nil {
		return nil, cannotConnect(err)
	}
	return conn, nil
}

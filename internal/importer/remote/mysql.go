package remote

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"os"
	"strconv"
	"strings"

	"github.com/go-sql-driver/mysql"
)

const mysqlAccessDenied = 1045

// mysqlConfig takes the driver's own options from the URL, and socket as well.
func mysqlConfig(u *url.URL) (*mysql.Config, error) {
	options := u.Query()
	socket := options.Get("socket")
	options.Del("socket")
	if !options.Has("tls") {
		options.Set("tls", "preferred")
	}
	address := "tcp(" + cmp.Or(u.Host, "localhost") + ")"
	if socket != "" {
		address = "unix(" + socket + ")"
	}
	config, err := mysql.ParseDSN(address + "/?" + options.Encode())
	if err != nil {
		return nil, fmt.Errorf("the URL's options are not valid: %w", err)
	}
	if options.Has("password") { // the driver would send it as a variable, and the server would quote it back
		return nil, errors.New("give the password before the @, in FOOTPRINTS_SOURCE_PASSWORD or in --source-password-file")
	}
	password, _ := u.User.Password()
	config.User, config.Passwd = u.User.Username(), cmp.Or(password, os.Getenv("MYSQL_PWD"))
	config.DBName = strings.TrimPrefix(u.Path, "/")
	config.Timeout = cmp.Or(config.Timeout, connectTimeout)
	config.ParseTime, config.MultiStatements, config.Logger = false, false, &mysql.NopLogger{}
	return config, nil
}

// fetchMySQL leaves the session in the server's time zone, which functions in the query may rely on.
// Only when the times are a TIMESTAMP, which is shown in that zone, does it start again in UTC.
func fetchMySQL(ctx context.Context, u *url.URL, s *Source, out *output) error {
	statement, err := s.statement("`")
	if err != nil {
		return err
	}
	config, err := mysqlConfig(u)
	if err != nil {
		return err
	}
	result, err := queryMySQL(ctx, config, statement)
	if err != nil {
		return err
	}
	defer result.close()
	timeColumn, err := out.begin(result.names, result.isFloat)
	if err != nil {
		return err
	}
	if timeColumn < 0 || result.types[timeColumn] != "TIMESTAMP" {
		return result.copyTo(ctx, out, -1)
	}
	result.close()
	inUTC, err := queryMySQL(ctx, config, statement, "SET time_zone = '+00:00'")
	if err != nil {
		return err
	}
	defer inUTC.close()
	return inUTC.copyTo(ctx, out, timeColumn)
}

// mysqlResult is a query that is under way, on a connection of its own.
type mysqlResult struct {
	rows         *sql.Rows
	names, types []string
	isFloat      []bool
	close        func()
}

func queryMySQL(ctx context.Context, config *mysql.Config, statement string, settings ...string) (*mysqlResult, error) {
	connector, err := mysql.NewConnector(config)
	if err != nil {
		return nil, err
	}
	db := sql.OpenDB(connector)
	// Cancelling drops the connection. Closing the rows would first read all that are left.
	ctx, cancel := context.WithCancel(ctx)
	result := &mysqlResult{close: func() { cancel(); _ = db.Close() }}
	if err := result.start(ctx, db, statement, settings); err != nil {
		result.close()
		return nil, err
	}
	return result, nil
}

func (r *mysqlResult) start(ctx context.Context, db *sql.DB, statement string, settings []string) error {
	conn, err := db.Conn(ctx)
	if refusal, ok := errors.AsType[*mysql.MySQLError](err); ok && refusal.Number == mysqlAccessDenied {
		return wrongPassword(err)
	}
	if err != nil {
		return cannotConnect(err)
	}
	closeDB := r.close
	r.close = func() { closeDB(); _ = conn.Close() }
	// Set for the session, this also covers statements such as DROP, which end a transaction before they run.
	for _, setting := range append(settings, "SET SESSION TRANSACTION READ ONLY") {
		if _, err := conn.ExecContext(ctx, setting); err != nil {
			return err
		}
	}
	if r.rows, err = conn.QueryContext(ctx, statement); err != nil {
		return fmt.Errorf("the query failed: %w", err)
	}
	columns, err := r.rows.ColumnTypes()
	for _, c := range columns {
		name := c.DatabaseTypeName()
		r.names, r.types, r.isFloat = append(r.names, c.Name()), append(r.types, name), append(r.isFloat, name == "FLOAT" || name == "DOUBLE")
	}
	return err
}

// copyTo marks the times in utcColumn as UTC.
func (r *mysqlResult) copyTo(ctx context.Context, out *output, utcColumn int) error {
	targets := make([]any, len(r.names))
	for i := range targets {
		targets[i] = cellScanner{out: out, inUTC: i == utcColumn}
	}
	for r.rows.Next() {
		if err := r.rows.Scan(targets...); err != nil {
			return err
		}
		if err := out.endRow(ctx); err != nil {
			return err
		}
	}
	err := r.rows.Err()
	if _, fromServer := errors.AsType[*mysql.MySQLError](err); fromServer {
		return fmt.Errorf("the query failed after %d rows: %w", out.rows, err)
	}
	if err != nil {
		return out.lost(err)
	}
	return nil
}

// cellScanner appends a value straight to the output.
type cellScanner struct {
	out   *output
	inUTC bool
}

func (c cellScanner) Scan(value any) error {
	out := c.out
	switch value := value.(type) {
	case nil:
	case []byte:
		out.text = append(out.text, value...)
		if c.inUTC {
			out.text = append(out.text, 'Z')
		}
	case int64:
		out.text = strconv.AppendInt(out.text, value, 10)
	case float64:
		out.text = appendFloat(out.text, value)
	default:
		out.text = fmt.Append(out.text, value)
	}
	out.endCell()
	return nil
}

// appendFloat writes out the digits of a number that a float holds exactly. A larger one keeps its
// exponent, for which it is refused as an id.
func appendFloat(text []byte, value float64) []byte {
	if value < 1<<53 {
		return strconv.AppendFloat(text, value, 'f', -1, 64)
	}
	return strconv.AppendFloat(text, value, 'e', -1, 64)
}

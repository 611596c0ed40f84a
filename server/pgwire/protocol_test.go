package pgwire_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	wire "github.com/jackc/pgx/v5/pgproto3"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/larder-cache/larder/server/pgwire"
)

type script = []wire.FrontendMessage

// recordTranscript sends messages and returns the responses, without the text of errors.
func recordTranscript(t *testing.T, conn *pgx.Conn, messages script) (lines []string) {
	const last = "select 'the end'"
	front := conn.PgConn().Frontend()
	require.NoError(t, conn.PgConn().Conn().SetDeadline(time.Now().Add(testTimeout)))
	for _, message := range append(messages, &wire.Sync{}, &wire.Query{String: "rollback; " + last}) {
		front.Send(message)
	}
	require.NoError(t, front.Flush())
	for sawEndMarker := false; ; {
		message, err := front.Receive()
		require.NoError(t, err, lines)
		line := strings.TrimPrefix(fmt.Sprintf("%T", message), "*pgproto3.")
		switch m := message.(type) {
		case *wire.ErrorResponse:
			line += " " + m.Code
		case *wire.NoticeResponse:
			line += " " + m.Code
		case *wire.CommandComplete:
			line += " " + string(m.CommandTag)
		case *wire.ParameterStatus:
			line += " " + m.Name + "=" + m.Value
		case *wire.ParameterDescription:
			line += fmt.Sprint(m.ParameterOIDs)
		case *wire.RowDescription:
			for _, f := range m.Fields {
				line += fmt.Sprintf(" %s:%d:%d:%d", f.Name, f.DataTypeOID, f.DataTypeSize, f.Format)
			}
		case *wire.DataRow:
			for _, value := range m.Values {
				line += fmt.Sprintf(" %q:%t", value, value == nil)
				sawEndMarker = sawEndMarker || string(value) == "the end"
			}
		case *wire.ReadyForQuery:
			if line += " " + string(m.TxStatus); sawEndMarker {
				return lines
			}
		}
		lines = append(lines, line)
	}
}

func simpleQueries(texts ...string) (messages script) {
	for _, text := range texts {
		messages = append(messages, &wire.Query{String: text})
	}
	return messages
}

// extendedQueries runs each text with no Sync, or sends a Sync for "sync".
func extendedQueries(texts ...string) (messages script) {
	for _, text := range texts {
		if text == "sync" {
			messages = append(messages, &wire.Sync{})
		} else {
			messages = append(messages, &wire.Parse{Query: text}, &wire.Bind{}, &wire.Describe{ObjectType: 'P'}, &wire.Execute{})
		}
	}
	return messages
}

func parameterizedQuery(sql string, oids []uint32, format int16, values ...[]byte) script {
	return script{
		&wire.Parse{Query: sql, ParameterOIDs: oids}, &wire.Describe{ObjectType: 'S'},
		&wire.Bind{ParameterFormatCodes: []int16{format}, Parameters: values}, &wire.Execute{},
	}
}

func TestMessagesMatchPostgreSQL(t *testing.T) {
	s := newFixture(t, pgwire.Config{})
	fetch := func(rows uint32) *wire.Execute { return &wire.Execute{Portal: "p", MaxRows: rows} }
	ids := script{&wire.Parse{Query: "select id from orders order by id"}, &wire.Bind{DestinationPortal: "p"}}
	for name, messages := range map[string]script{
		"empty":                        simpleQueries("", " ; ", "-- ping", "/* a; b */"),
		"empty and extended":           extendedQueries("", "-- ping"),
		"several statements":           simpleQueries("select 1; select ';' as a;; select $$;$$ -- ;", "select 1; select nothing; select 2"),
		"several prepared":             extendedQueries("select 1; select 2"),
		"an error in a pipeline":       extendedQueries("select 1", "select nothing", "select 2", "sync", "select 3"),
		"an error in a transaction":    extendedQueries("begin", "select 1", "select nothing", "select 2", "sync", "select 3", "sync", "commit", "select 4"),
		"transactions":                 simpleQueries("commit", "begin", "begin", "select 1/0", "select 1", "show timezone", "end", "start transaction read only", "commit and chain", "abort"),
		"savepoints":                   simpleQueries("savepoint a", "begin; savepoint a; select nothing", "release a", "rollback to a", "select 1", "release a", "rollback to a"),
		"settings follow transactions": simpleQueries("begin; set application_name = 'a'", "rollback", "begin; set local timezone = 'Asia/Tokyo'; set application_name to b", "commit", "show time zone", "set application_name = c; select nothing", "reset all"),
		"settings":                     simpleQueries("set time zone 'Europe/Paris'", "select ordered_at from orders where id = 1", "set nothing = 1", "show nothing", "set timezone = 'Nowhere'", "set server_version = '1'", "set my.own = 1; show my.own", "set statement_timeout = 60000; show statement_timeout", "show transaction isolation level", "discard all", "begin; discard all"),
		"prepared settings":            extendedQueries("set extra_float_digits = 3", "show extra_float_digits", "set session characteristics as transaction isolation level read committed"),
		"fetches of 100 rows":          append(ids[:2:2], fetch(100), fetch(100), fetch(100)),
		"a fetch of the last row":      append(ids[:2:2], fetch(120), fetch(1)),
		"a portal ends at Sync":        append(ids[:2:2], fetch(1), &wire.Sync{}, fetch(1)),
		"a portal in a transaction":    append(append(simpleQueries("begin"), ids...), fetch(1), &wire.Sync{}, &wire.Query{String: "select 1"}, fetch(2), &wire.Close{ObjectType: 'P', Name: "p"}, fetch(1)),
		"cursors":                      simpleQueries("declare c cursor for select 1", "begin; declare c no scroll cursor for select id from orders order by id", "fetch 2 from c; move 116 in c; fetch all c; fetch c; close c", "declare b binary cursor for select 1; fetch b", "close c"),
		"held cursors":                 simpleQueries("declare c cursor with hold for select id from orders order by id", "fetch 2 c", "begin; declare d cursor with hold for select 1; rollback", "fetch d", "fetch c; close all"),
		"prepared cursors":             extendedQueries("begin", "declare c cursor for select id from orders order by id", "fetch 3 from c"),
		"statements by name":           append(script{&wire.Parse{Name: "a", Query: "select 1"}, &wire.Parse{Name: "a", Query: "select 2"}, &wire.Sync{}, &wire.Bind{PreparedStatement: "b"}, &wire.Sync{}}, simpleQueries("deallocate a", "deallocate a", "deallocate all")...),
		"untyped parameters":           parameterizedQuery("select id, $3 from orders where total > $1 and status = $2 order by 1 limit $4", nil, 0, []byte("900.005"), []byte("open"), []byte(""), []byte("2")),
		"a NULL parameter":             parameterizedQuery("select $1::int, $2 is null", []uint32{0, 25}, 0, nil, nil),
		"an array as text":             parameterizedQuery("select name from customers where id = any($1) order by id", nil, 0, []byte("{1,3,NULL}")),
		"a binary parameter":           parameterizedQuery("select id from orders where id = $1", []uint32{21}, 1, []byte{0, 7}),
		"too few parameters":           parameterizedQuery("select $1::int, $2::int", nil, 0, []byte("1")),
		"a parameter that is not text": parameterizedQuery("select $1::text", nil, 0, []byte{0xff}),
	} {
		expected := recordTranscript(t, s.source.Connect(t), messages)
		assert.Equal(t, expected, recordTranscript(t, s.connect(t), messages), name)
	}
}

func TestRandomStatementSequencesMatchPostgreSQL(t *testing.T) {
	s := newFixture(t, pgwire.Config{})
	texts := []string{
		"begin", "begin", "commit", "rollback", "savepoint a", "savepoint b", "release a", "rollback to a", "rollback to b", "select 1", "select nothing",
		"set application_name = x", "set application_name = y", "reset application_name", "show application_name", "",
	}
	source, frontend := s.source.Connect(t), s.connect(t)
	for seed := range uint64(60) {
		random, messages := rand.New(rand.NewPCG(seed, 0)), simpleQueries("reset all")
		var sent []string
		for range 12 {
			a, b := texts[random.IntN(len(texts))], texts[random.IntN(len(texts))]
			sent = append(sent, a, b)
			messages = append(messages, [...]script{simpleQueries(a, b), simpleQueries(a + ";" + b), extendedQueries(a, b, "sync")}[random.IntN(3)]...)
		}
		require.Equal(t, recordTranscript(t, source, messages), recordTranscript(t, frontend, messages), "seed %d: %q", seed, sent)
	}
}

func TestBinaryEncodingAndDecodingMatchPostgreSQL(t *testing.T) {
	s := newFixture(t, pgwire.Config{})
	source, frontend := s.source.Connect(t).PgConn(), s.connect(t).PgConn()
	require.NoError(t, frontend.Exec(t.Context(), "set timezone = 'America/St_Johns'").Close())
	for _, sql := range []string{
		"select id, name, region, code, born, vip, credit, rating, tags, profile from customers order by id",
		"select * from orders where id < 4 order by id",
		"select token, document, blob, numbers, span, clock, address, price, free, moment, days from kinds order by id",
		"select 0.00, -0.00001, 10000, 10000.0, 123456789.000010000, 1e20, 'infinity'::float8, '-infinity'::date, 'infinity'::timestamp, '-infinity'::timestamptz",
		"select date '0044-03-15 BC', timestamp '0044-03-15 12:00 BC', timestamp '12345-01-02 03:04:05.06', date '1999-12-31', 7::oid, interval '-1 mon 2 days -00:00:01.5'",
	} {
		expected := source.ExecParams(t.Context(), sql, nil, nil, nil, []int16{1}).Read()
		require.NoError(t, expected.Err)
		actual := frontend.ExecParams(t.Context(), sql, nil, nil, nil, []int16{1}).Read()
		require.NoError(t, actual.Err, sql)
		assert.Equal(t, expected.Rows, actual.Rows, sql)

		var oids []uint32
		var placeholders []string
		for i, field := range expected.FieldDescriptions {
			oids, placeholders = append(oids, field.DataTypeOID), append(placeholders, fmt.Sprintf("$%d", i+1))
		}
		for _, row := range expected.Rows {
			echo := frontend.ExecParams(t.Context(), "select "+strings.Join(placeholders, ", "), row, oids, []int16{1}, []int16{1}).Read()
			require.NoError(t, echo.Err, sql)
			assert.Equal(t, row, echo.Rows[0], sql)
		}
	}
}

package postgres_test

import (
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/larder-cache/larder/parts"
	"github.com/larder-cache/larder/sources"
	"github.com/larder-cache/larder/sources/postgres"
	"github.com/larder-cache/larder/testenv"
)

// BenchmarkRead is for profiling. It reports this process's CPU time, without PostgreSQL's, for
// rows like those of TPC-H's lineitem.
func BenchmarkRead(b *testing.B) {
	const rows = 250_000
	db := testenv.Postgres(b)
	db.Exec(b, `create table t as select n / 4::bigint a, (random() * 2e5)::bigint b, (random() * 1e4)::bigint c, n % 7::bigint d,
		(random() * 50)::int::numeric(15,2) e, (random() * 1e5)::numeric(15,2) f, (random() / 10)::numeric(15,2) g, (random() / 12)::numeric(15,2) h,
		chr(65 + (random() * 2)::int) i, chr(70 + (random())::int) j,
		date '1992-01-01' + (random() * 2500)::int k, date '1992-01-01' + (random() * 2500)::int l, date '1992-01-01' + (random() * 2500)::int m,
		(array['DELIVER IN PERSON', 'COLLECT COD', 'NONE', 'TAKE BACK RETURN'])[1 + (random() * 3)::int] o,
		(array['AIR', 'REG AIR', 'RAIL', 'SHIP', 'TRUCK', 'MAIL', 'FOB'])[1 + (random() * 6)::int] p,
		substr('carefully final deposits sleep quickly above the slyly ironic packages ', 1 + n % 41, 10 + n % 23) || n % 9973 q
		from generate_series(1, 250000) n`)
	source, err := postgres.Open(db.URL, 1)
	require.NoError(b, err)
	defer func() { require.NoError(b, source.Close()) }()
	snapshot, err := source.Split(b.Context(), sources.Query{Table: "t"}, 1)
	require.NoError(b, err)
	cpu := func() float64 {
		var usage syscall.Rusage
		require.NoError(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
		return float64(usage.Utime.Nano() + usage.Stime.Nano())
	}
	target, start := parts.Target{Dir: b.TempDir(), Schema: snapshot.Schema, Final: true}, cpu()
	b.ReportAllocs()
	for b.Loop() {
		written, err := source.Read(b.Context(), snapshot.Chunks[0], target)
		require.NoError(b, err)
		require.EqualValues(b, rows, parts.CountRows(written))
	}
	b.ReportMetric((cpu()-start)/float64(rows*b.N), "cpu-ns/row")
}

//go:build interop

package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/testenv"
	"github.com/larder-cache/larder/workflows"
)

func TestInteropSparkFillsEveryTierFromTheLakeAndFromJDBC(t *testing.T) {
	db := testenv.Postgres(t)
	db.Exec(t, `create table orders as select n as id, date '2026-01-01' + n % 3 as day, (n / 4.0)::numeric(9,2) as total, n as changed
		from generate_series(1, 100) n`)
	s := startStack(t, fmt.Sprintf(`
sources:
  cluster: %q
  erp: {url: "jdbc:postgresql://%s/%s?user=postgres&password=%s", spark: cluster, max_connections: 2}
mappings:
  orders: {source: erp, table: orders, key: [id], read_by: id, cache: {tier: lake, refresh: cdc, watermark: changed}}
  daily: &daily
    source: cluster
    sql: select day, sum(total) as total from orders group by day
    depends_on: [orders]
    cache: {tier: memory, schedule: upstream}
  daily_delta:
    <<: *daily
    cache: {tier: lake, format: delta, schedule: upstream, partition: {column: day, by: day}}
`, testenv.Spark(t), db.Server.Addr(), db.Name, testenv.PostgresPassword))
	for range 2 {
		job := requireSucceeded(t, s.await(t, s.submit(t, workflows.JobRequest{Names: []string{"orders"}, Work: model.Work{Operation: model.Refresh}}).ID))
		assert.Len(t, job.Runs, 3)
		assert.Equal(t, db.Rows(t, "select * from orders order by id"), s.queryRows(t, "select * from orders order by id"))
		for _, name := range []string{"daily", "daily_delta"} {
			assert.Equal(t, db.Rows(t, "select day, sum(total) from orders group by day order by day"), s.queryRows(t, "select * from "+name+" order by day"))
		}
		db.Exec(t, "update orders set total = total + 1, changed = changed + 100 where id % 7 = 0")
	}
}

func TestInteropInitWritesAWorkingFileForJDBC(t *testing.T) {
	db := testenv.Postgres(t)
	db.Exec(t, `create table "Order Lines" (n int, id int, primary key (id, n)); insert into "Order Lines" values (1, 2)`)
	url := fmt.Sprintf("jdbc:postgresql://%s/%s?user=postgres&password=%s", db.Server.Addr(), db.Name, testenv.PostgresPassword)
	p := newProject(t, "")
	assert.Contains(t, p.run(t, "init", url).Stderr, "--spark")
	p.mustRun(t, "init", url, "--spark", testenv.Spark(t))
	text := p.readFile(t, "larder.yaml")
	assert.NotContains(t, text, testenv.PostgresPassword)
	assert.Contains(t, text, "key: [id, \"n\"]")
	p.Env = append(p.Env, strings.ToUpper(db.Name)+"_PASSWORD="+testenv.PostgresPassword)
	p.mustRun(t, "refresh", "--all")
	assert.Equal(t, [][]string{{"1", "2"}}, p.queryRows(t, "select * from order_lines"))
}

package e2e

import (
	"database/sql"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/larder-cache/larder/testenv"
)

const linkedShop = `
	create table customers (id int primary key, name varchar(20));
	create table orders (region int, id int, customer_id int, payer_id int, primary key (region, id),
		foreign key (customer_id) references customers (id), foreign key (payer_id) references customers (id));
	create table items (order_id int, region int, quantity int, foreign key (region, order_id) references orders (region, id));
	insert into customers values (1, 'Ada'), (2, 'Bo');
	insert into orders values (1, 2, 1, 2), (2, 1, 2, 2);
	insert into items values (2, 1, 5), (1, 2, 7)`

// requireLinkedShop loads what init proposed, and follows its relationships both ways.
func requireLinkedShop(t *testing.T, p *project) {
	p.mustRun(t, "run", "nightly")
	require.Equal(t, [][]string{{"5", "Ada", "Bo", "1"}, {"7", "Bo", "Bo", "1"}}, p.queryRows(t,
		`select i.quantity, i.orders.customer.name, i.orders.payer.name, (select count(*) from orders o, o.items where o.id = i.order_id) from items i order by 1`))
}

func (p *project) readFile(t *testing.T, name string) string {
	text, err := os.ReadFile(filepath.Join(p.Dir, name))
	require.NoError(t, err)
	return string(text)
}

func TestInitWritesAWorkingFileForPostgreSQL(t *testing.T) {
	t.Parallel()
	db := testenv.Postgres(t)
	db.Exec(t, linkedShop+`; create schema audit; create table audit."Big Log" (id int primary key, updated_at timestamptz default now());
		insert into audit."Big Log" select generate_series(1, 110000); create view names as select name from customers;
		create table twins (id int, "ID" int); analyze`)
	p := newProject(t, "")
	result := p.run(t, "init", db.URL)
	require.Zero(t, result.Status, result.Stderr)
	require.Contains(t, result.Stderr, "twins cannot be cached as it is")
	text, variable := p.readFile(t, "larder.yaml"), strings.ToUpper(db.Name)+"_PASSWORD"
	require.NotContains(t, text+result.Stdout, testenv.PostgresPassword)
	require.Contains(t, result.Stdout, "set "+variable)
	require.Contains(t, text, "refresh: cdc, watermark: updated_at")

	again := p.run(t, "init", db.URL)
	require.Equal(t, 2, again.Status)
	require.Contains(t, again.Stderr, "larder.yaml already exists")
	require.Equal(t, text, p.readFile(t, "larder.yaml"))

	p.Env = append(p.Env, variable+"="+testenv.PostgresPassword)
	require.Regexp(t, `audit."Big Log" +110,000 .* id +updated_at +cdc in memory`, p.mustRun(t, "discover", db.Name))
	requireLinkedShop(t, p)
	require.Equal(t, [][]string{{"110000"}}, p.queryRows(t, "select count(*) from audit_big_log"))
}

func TestInitFindsForeignKeysInMariaDBAndSQLite(t *testing.T) {
	t.Parallel()
	maria := testenv.MariaDB(t)
	for statement := range strings.SplitSeq(linkedShop, ";") {
		maria.Exec(t, statement)
	}
	p := newProject(t, "", "SHOP_URL="+maria.URL)
	p.mustRun(t, "init", "${SHOP_URL}")
	require.Contains(t, p.readFile(t, "larder.yaml"), `url: "${SHOP_URL}"`)
	requireLinkedShop(t, p)

	p = newProject(t, "")
	file, err := sql.Open("sqlite", filepath.Join(p.Dir, "shop.db"))
	require.NoError(t, err)
	_, err = file.ExecContext(t.Context(), strings.ReplaceAll(linkedShop, "references orders (region, id)", "references ORDERS"))
	require.NoError(t, err)
	require.NoError(t, file.Close())
	require.Contains(t, p.mustRun(t, "init", "sqlite:shop.db"), "source shop, 3 mappings")
	requireLinkedShop(t, p)
}

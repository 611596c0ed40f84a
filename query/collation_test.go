package query_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/larder-cache/larder/query"
	"github.com/larder-cache/larder/query/pg"
	"github.com/larder-cache/larder/testenv"
)

var databasesByLocale = map[string]func(testing.TB) *testenv.Database{
	"C": testenv.Postgres, "glibc": testenv.GlibcPostgres, "icu": testenv.ICUPostgres,
}

const peopleMappings = `
mappings:
  people: {source: shop, table: people}
  logins: {source: shop, table: logins}
`

func createPeople(t *testing.T, db *testenv.Database) *testenv.Database {
	tables, err := os.ReadFile("testdata/collation_tables.sql")
	require.NoError(t, err)
	db.Exec(t, string(tables))
	return db
}

func TestCollationsMatchPostgreSQL(t *testing.T) {
	tiersByLocale := map[string][]string{"C": {"memory"}, "glibc": {"live", "iceberg", "database"}, "icu": {"memory"}}
	for locale, createDatabase := range databasesByLocale {
		db := createPeople(t, createDatabase(t))
		conn := db.Connect(t)
		for _, tier := range tiersByLocale[locale] {
			t.Run(locale+"/"+tier, func(t *testing.T) {
				l := newLarder(t, shopSource(db.URL)+peopleMappings+tierSettings[tier])
				if tier != "live" {
					l.load("*")
				}
				for _, text := range readQueries(t, "testdata/collation.sql") {
					l.assertConforms(t, queryPostgres(t, conn, text), query.Request{})
				}
			})
		}
	}
}

// randomTextAlphabet has characters that are ignored, expand, contract, sort backward or are
// undefined in some collation.
var randomTextAlphabet = []rune("aAbBcChHlLsSzZeEoO012   --__..,'/\t·éÉèäÄåñßæœøıİ\u0301\u0308\u0306²½€αΣςиИйё中国あアกเ😀\U0001FAE0\u00a0\u200b")

// generateTexts returns short strings, many of which differ only in accents, case or punctuation.
func generateTexts(count int, alphabet []rune) []string {
	random, texts := rand.New(rand.NewPCG(1, 2)), []string{""}
	for len(texts) < count {
		text := []rune(texts[random.IntN(len(texts))])
		i := random.IntN(len(text) + 1)
		texts = append(texts, string(text[:i])+string(alphabet[random.IntN(len(alphabet))])+string(text[min(len(text), i+random.IntN(2)):]))
	}
	return texts
}

func TestRandomTextSortsAsInPostgreSQL(t *testing.T) {
	db := testenv.GlibcPostgres(t)
	require.NoError(t, db.Server.AddLocale("sv_SE.UTF-8"))
	db.Exec(t, `create collation host_swedish (locale = 'sv_SE.UTF-8');
		create collation shifted (provider = icu, locale = 'de@colAlternate=shifted;colCaseFirst=upper');
		create collation base_letters (provider = icu, locale = 'und-u-ks-level1', deterministic = false);
		create table texts (id int, plain text, swedish text collate host_swedish, icu text collate "en-US-x-icu",
			shifted text collate shifted, letters text collate base_letters)`)
	db.Exec(t, "insert into texts select id, s, s, s, s, s from unnest($1::text[]) with ordinality as t(s, id)", generateTexts(10_000, randomTextAlphabet))
	db.Exec(t, "update texts set icu = null, shifted = null, letters = null where plain ~ '[中国]'") // their order depends on ICU's release
	l, conn := newLarder(t, shopSource(db.URL)+"mappings: {texts: {source: shop, table: texts, cache: {tier: memory}}}"), db.Connect(t)
	l.load("*")
	for _, column := range []string{"plain", "swedish", "icu", "shifted", "letters"} {
		l.assertConforms(t, queryPostgres(t, conn, fmt.Sprintf("select %s, id from texts order by 1, 2", column)), query.Request{})
	}
	for _, tail := range []string{"limit 1", "limit 50 offset 7", "desc limit 20", "desc nulls last limit 500", "limit 0"} {
		l.assertConforms(t, queryPostgres(t, conn, "select plain from texts where id % 3 > 0 order by plain "+tail), query.Request{})
		l.assertConforms(t, queryPostgres(t, conn, "select nullif(plain, '') from texts order by 1 "+tail), query.Request{})
	}
}

func TestMappingsViewsAndCubesRetainCollations(t *testing.T) {
	db := createPeople(t, testenv.GlibcPostgres(t))
	const derived = `select id, upper(name) as plain, raw || '' as raw, name collate "sv-x-icu" as nordic, loose || '' as loose, email, id::text || 'a' as label from people`
	db.Exec(t, "create view derived as "+derived)
	conn := db.Connect(t)
	for _, tier := range []string{"live", "memory"} {
		l := newLarder(t, shopSource(db.URL)+peopleMappings+fmt.Sprintf(`  source_view: {source: shop, table: derived}
  source_sql: {source: shop, sql: %q}
views:
  own_view: {sql: %[1]q}
cubes:
  by_name: {from: people, dimensions: {loose: loose, parity: id %% 2}, measures: {n: count(*), first: min(name), last: max(raw)}}
`, derived)+tierSettings[tier])
		if tier != "live" {
			l.load("*")
		}
		for _, template := range []string{
			"select id from # order by plain, id", "select id from # order by raw, id", "select id from # order by nordic, id",
			"select id from # where loose = 'ANN' or email = 'BOB'", "select id from # order by case id % 2 when 0 then 'a' else 'B' end, label",
		} {
			expected := queryPostgres(t, conn, strings.Replace(template, "#", "derived", 1))
			for _, dataset := range []string{"source_view", "source_sql", "own_view"} {
				expected.sql = strings.Replace(template, "#", dataset, 1)
				l.assertConforms(t, expected, query.Request{})
			}
		}
		assert.Equal(t, db.Rows(t, "select lower(loose), count(*), min(name), max(raw) from people group by loose order by loose"),
			l.queryRows(newRequest("select lower(loose), measure(n), measure(first), measure(last) from by_name group by loose order by loose")))
	}
}

func TestEqualityIsPushedDownUnderEveryCollation(t *testing.T) {
	db := createPeople(t, testenv.GlibcPostgres(t))
	db.Exec(t, "create view guarded as select *, 1 / (id - 1) as guard from people") // reading the first row fails
	l := newLarder(t, shopSource(db.URL))
	for condition, rowCount := range map[string]string{"name = 'ann'": "1", "loose in ('ann', 'x')": "3", "email = 'ann' or email = 'BOB'": "5"} {
		assert.Equal(t, [][]string{{rowCount}}, l.queryRows(newRequest("select count(guard) from shop.guarded where "+condition)), condition)
	}
}

func TestUnreproducibleCollationIsAnErrorWithRemedy(t *testing.T) {
	db := testenv.Postgres(t)
	db.Exec(t, `create collation natural_order (provider = icu, locale = 'und-u-kn-true');
		create table files (name text collate natural_order); insert into files values ('a10'), ('a9')`)
	l := newLarder(t, shopSource(db.URL))
	_, err := l.runQuery(newRequest("select name from shop.files order by name"))
	require.Equal(t, pg.NotSupported, pg.Code(err))
	require.ErrorContains(t, err, `collation "natural_order" cannot be reproduced: the ICU setting kn-true is not supported; add COLLATE "C"`)
	assert.Equal(t, [][]string{{"a10"}, {"a9"}}, l.queryRows(newRequest(`select name from shop.files order by name collate "C"`)))
	assert.Equal(t, [][]string{{"a9"}}, l.queryRows(newRequest("select name from shop.files where name = 'a9' group by name")))
}

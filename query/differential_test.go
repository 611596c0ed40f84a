package query_test

import (
	"fmt"
	"hash/fnv"
	"maps"
	"math/rand/v2"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/larder-cache/larder/internal/sqltext"
	"github.com/larder-cache/larder/query"
	"github.com/larder-cache/larder/query/pg"
	"github.com/larder-cache/larder/testenv"
)

// A valueList holds boundary values of one type, as SQL literals.
type valueList struct {
	name, sqlType string
	literals      []string
}

// typeName returns the name of the list's type in pg_type.
func (v valueList) typeName() string {
	t, _ := pg.TypeByName(strings.Replace(v.sqlType, "char(4)", "bpchar", 1))
	return t.ShortName()
}

// isGeneral reports whether the list may be used for any parameter of its type.
func (v valueList) isGeneral() bool { return strings.HasPrefix(v.name, v.typeName()) }

func readValueLists(t *testing.T) map[string]valueList {
	lists := map[string]valueList{}
	for _, line := range readQueries(t, "testdata/boundary_values.txt") {
		if fields := strings.SplitN(line, "; ", 3); !strings.HasPrefix(line, "#") {
			list := valueList{name: fields[0], sqlType: fields[1], literals: []string{"null"}}
			for value := range strings.SplitSeq(fields[2], " | ") {
				list.literals = append(list.literals, sqltext.String(value))
			}
			lists[list.name] = list
		}
	}
	return lists
}

const (
	sampleRowCount = 400
	columnsPerList = 3
)

func pickRandom[T any](random *rand.Rand, items []T) T { return items[random.IntN(len(items))] }

// createSamples creates the table samples, with columnsPerList columns of random values for each
// list.
func createSamples(t *testing.T, db *testenv.Database, lists map[string]valueList, random *rand.Rand) {
	var columns []string
	for _, name := range slices.Sorted(maps.Keys(lists)) {
		for i := range columnsPerList {
			literals := make([]string, sampleRowCount)
			for row := range literals {
				literals[row] = pickRandom(random, lists[name].literals)
			}
			columns = append(columns, fmt.Sprintf("(array[%s]::text[])[id]::%s as %s_%d", strings.Join(literals, ","), lists[name].sqlType, name, i))
		}
	}
	db.Exec(t, fmt.Sprintf("create table samples as select id, %s from generate_series(1, %d) id; alter table samples add primary key (id)",
		strings.Join(columns, ", "), sampleRowCount))
}

var placeholderPattern = regexp.MustCompile(`<(\w+)(?: (column|constant|untyped))?>`)

// A templateFiller fills in templates.
type templateFiller struct {
	lists  map[string]valueList
	random *rand.Rand
	// general holds the general lists by the name of their type, and all of them under "any".
	general map[string][]valueList
}

func newTemplateFiller(lists map[string]valueList) *templateFiller {
	g := &templateFiller{lists: lists, general: map[string][]valueList{}}
	for _, name := range slices.Sorted(maps.Keys(lists)) {
		if list := lists[name]; list.isGeneral() {
			g.general[list.typeName()], g.general["any"] = append(g.general[list.typeName()], list), append(g.general["any"], list)
			if name[0] == '_' {
				g.general["anyarray"] = append(g.general["anyarray"], list)
			}
		}
	}
	return g
}

// generate fills in template. In successive rounds its arguments are columns, constants and both.
func (g *templateFiller) generate(template string, round int) string {
	chosen := map[string]valueList{"any": pickRandom(g.random, g.general["any"]), "anyarray": pickRandom(g.random, g.general["anyarray"])}
	if strings.Contains(template, "<anyarray>") {
		chosen["any"] = g.lists[chosen["anyarray"].name[1:]]
	}
	return placeholderPattern.ReplaceAllStringFunc(template, func(placeholder string) string {
		match := placeholderPattern.FindStringSubmatch(placeholder)
		name, form, firstRow := match[1], match[2], 1+g.random.IntN(sampleRowCount)
		list, isChosen := chosen[name]
		switch {
		case name == "row":
			return fmt.Sprint("id = ", firstRow)
		case name == "rows":
			return fmt.Sprintf("id between %d and %d", firstRow, firstRow+pickRandom(g.random, []int{-1, 0, 1, 2, 4, 12}))
		case isChosen:
		case g.general[name] != nil:
			list = pickRandom(g.random, g.general[name])
		default:
			list = g.lists[name]
		}
		switch {
		case form == "untyped":
			return pickRandom(g.random, list.literals)
		case form == "column" || (form == "" && (round%3 == 0 || (round%3 == 2 && g.random.IntN(2) == 0))):
			return fmt.Sprintf("%s_%d", list.name, g.random.IntN(columnsPerList))
		}
		return pickRandom(g.random, list.literals) + "::" + list.sqlType
	})
}

var (
	// numericLimitPattern matches the errors for a numeric that needs more than 38 digits.
	numericLimitPattern = regexp.MustCompile(`(?i)decimal|digits|numeric\(38|hugeint|int128`)
	trailingZeroPattern = regexp.MustCompile(`(\.\d*[1-9])0+\b|\.0+\b`)
)

// isRejection reports whether err is one of the errors that docs/sql.md lists in place of a result.
func isRejection(template queryTemplate, err error) bool {
	switch pg.Code(err) {
	case pg.NotSupported, pg.TooLarge:
		return true
	case pg.OutOfRange:
		return numericLimitPattern.MatchString(err.Error())
	case pg.UndefinedFunction, pg.CannotCast:
		return template.mayBeUndefined
	}
	return false
}

// ignoresArguments reports whether rows is a result for which PostgreSQL need not check every
// argument: no row, NULL or an infinite timestamp.
func ignoresArguments(rows [][]string) bool {
	return len(rows) == 0 || (len(rows) == 1 && len(rows[0]) == 1 && slices.Contains([]string{testenv.Null, "infinity", "-infinity"}, rows[0][0]))
}

// diffIgnoringScale is diff without the trailing zeros of numerics inside texts, arrays and JSON.
func diffIgnoringScale(expected referenceResult, actual queryResult, err error) string {
	if difference := expected.diff(actual, err); difference == "" || err != nil || !strings.Contains(expected.sql, "numeric") {
		return difference
	}
	for _, row := range slices.Concat(expected.rows, actual.rows) {
		for i := range row {
			row[i] = trailingZeroPattern.ReplaceAllString(row[i], "$1")
		}
	}
	return expected.diff(actual, nil)
}

func getEnvInteger(t *testing.T, name string, defaultValue int) int {
	text, isSet := os.LookupEnv(name)
	if !isSet {
		return defaultValue
	}
	value, err := strconv.Atoi(text)
	require.NoError(t, err, name)
	return value
}

// runDifferentialTest compares larder with db. LARDER_TEST_QUERIES sets the number of queries, and
// LARDER_TEST_SEED selects other ones.
func runDifferentialTest(t *testing.T, db *testenv.Database, defaultQueryCount int) {
	seed, lists := uint64(getEnvInteger(t, "LARDER_TEST_SEED", 1)), readValueLists(t)
	createSamples(t, db, lists, rand.New(rand.NewPCG(seed, 0)))
	l := newLarder(t, shopSource(db.URL)+"mappings: {samples: {source: shop, table: samples}}\n"+tierSettings["memory"])
	l.load("samples")
	conn, generator, templates := db.Connect(t), newTemplateFiller(lists), listTemplates(t, db, lists)
	zone := queryPostgres(t, conn, "show timezone").rows[0][0]
	queryPostgres(t, conn, "set jit = off")

	byName, totalWeight := map[string][]queryTemplate{}, 0
	for _, template := range templates {
		byName[template.name], totalWeight = append(byName[template.name], template), totalWeight+template.weight()
	}
	roundsPerWeight := float64(getEnvInteger(t, "LARDER_TEST_QUERIES", defaultQueryCount)) / float64(totalWeight)
	queryCount, rejectedCount := 0, 0
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		t.Run(name, func(t *testing.T) {
			hash := fnv.New64a()
			_, _ = hash.Write([]byte(name + zone)) // it cannot fail
			generator.random = rand.New(rand.NewPCG(seed, hash.Sum64()))
			for _, template := range byName[name] {
				firstRound := generator.random.IntN(3)
				for round := range int(roundsPerWeight*float64(template.weight()) + generator.random.Float64()) {
					expected := queryPostgres(t, conn, generator.generate(template.sql, firstRound+round))
					actual, err := l.runQuery(query.Request{SQL: expected.sql, TimeZone: zone})
					queryCount++
					switch {
					case err != nil && expected.code != "" && pg.Code(err) != pg.Internal && pg.Code(err)[:2] == expected.code[:2]:
					case err != nil && expected.code == "" && pg.Code(err)[:2] == "22" && ignoresArguments(expected.rows):
					case err != nil && isRejection(template, err):
						rejectedCount++
					default:
						if difference := diffIgnoringScale(expected, actual, err); difference != "" {
							t.Errorf("%s\n\t%s", showArguments(t, db, expected.sql), difference)
						}
					}
				}
			}
		})
	}
	t.Logf("%d queries from %d templates, of which %d were rejected as unsupported", queryCount, len(templates), rejectedCount)
	assert.Less(t, rejectedCount, queryCount/5+100, "rejected queries")
}

// weight gives more queries to a template with more combinations of arguments.
func (template queryTemplate) weight() int {
	if strings.Contains(template.sql, "<any") {
		return 12
	} else if template.name == "cast" && !strings.Contains(template.sql, "<literal>") {
		return 1
	}
	return 4
}

var (
	sampleColumnPattern = regexp.MustCompile(`\b\w+_\d\b`)
	sampleRowsPattern   = regexp.MustCompile(`id = \d+|id between \d+ and \d+`)
)

// showArguments returns sql with the values of the columns that it reads.
func showArguments(t *testing.T, db *testenv.Database, sql string) string {
	columns, condition := sampleColumnPattern.FindAllString(sql, -1), sampleRowsPattern.FindString(sql)
	if columns == nil || condition == "" {
		return sql
	}
	return fmt.Sprintf("%s -- %q", sql, db.Rows(t, "select "+strings.Join(columns, ", ")+" from samples where "+condition+" order by id"))
}

func TestBoundaryValuesMatchPostgreSQL(t *testing.T) {
	t.Run("C", func(t *testing.T) { runDifferentialTest(t, testenv.Postgres(t), 3000) })
	t.Run("glibc", func(t *testing.T) { runDifferentialTest(t, testenv.GlibcPostgres(t), 1500) })
	t.Run("ICU", func(t *testing.T) { runDifferentialTest(t, testenv.ICUPostgres(t), 500) })
}

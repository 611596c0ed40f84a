// Package translate converts a query in PostgreSQL's dialect into SQL that returns the same result
// in DuckDB. It resolves every name and type itself and emits only known constructs, so no table,
// function or setting of DuckDB can be accessed by name.
package translate

import (
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	ast "github.com/pganalyze/pg_query_go/v6"

	"github.com/larder-cache/larder/parts"
	"github.com/larder-cache/larder/query/pg"
)

// A Catalog resolves the tables that a query references.
type Catalog interface {
	// Table resolves a table name. schema may be empty. inView is set when the reference is in a
	// definition, and not in the user's own text.
	Table(schema, name string, inView bool) (*Table, error)
}

// A Table is what a name in FROM resolves to: rows to be read, or SQL to be expanded.
type Table struct {
	Name   string
	Schema parts.Schema
	SQL    string // instead of Schema
	Key    []string

	// Collations are those of Schema. IsLive is set if its source is read, which can apply them.
	Collations parts.Collations
	IsLive     bool

	// Where and Hide are the user's access rule.
	Where string
	Hide  []string
	// Parent is the concept that it inherits from, whose rule also applies here.
	Parent *Table

	// WithoutChildren returns the rows that FROM ONLY reads. It is nil if no table can inherit from
	// this one.
	WithoutChildren func() (*Table, error)

	Relationships map[string][]Step
	Cube          *Cube
}

// A Step is one join of a relationship.
type Step struct {
	Name string      // as QualifiedName returns it
	On   [][2]string // a column of the previous table, and one of this table
}

// A Cube describes how a table's rows were aggregated.
type Cube struct {
	From       string // the input's name in SQL
	Dimensions map[string]string
	Measures   map[string]string
}

// A Param is the value of $1, $2 and so on.
type Param struct {
	Type pg.Type // the zero Type is inferred from the parameter's use
	Text string
	Null bool
}

// Options are all inputs of a translation other than the query and its tables.
type Options struct {
	Params []Param
	// Describe allows parameters without values.
	Describe bool

	Zone       *time.Location
	Now        time.Time
	User       string
	Attributes map[string]string
	// Functions adds to those that are built in.
	Functions Functions

	// Wide computes with 38 digits inside aggregates, where 18 are tried first.
	Wide bool
	// Store requests rows in a cache's storage types, under the query's column names.
	Store *Slice
}

// A Slice is the requested subset of a result. Its filter is only a hint.
type Slice struct {
	Dataset string   // whose cache it is for
	Columns []string // none means all
	Filter  parts.Filter
}

// A Column is a column of a result.
type Column struct {
	Name string  `json:"name"`
	Type pg.Type `json:"type"`
}

// A Plan is a translated query.
type Plan struct {
	Columns []Column
	Params  []pg.Type
	Reads   []Read
	// Collations are those of Columns, if Options.Store is set.
	Collations parts.Collations

	// Volatile is set if the result depends on the clock, on random values or on a frontend's
	// function.
	Volatile bool
	// Narrow is set if an overflow might be avoided by Options.Wide.
	Narrow bool

	// SmallResult is set if the result is known to have few rows.
	SmallResult bool
	// ReturnsSet is set if a function in the outermost select list returns a set.
	ReturnsSet bool
	// Groups is set if some SELECT in it groups its rows.
	Groups bool
	// Unstable is set if the result depends on the order in which rows are stored, as a sum of
	// floating-point numbers does.
	Unstable bool

	sql       string
	scans     []*tableScan
	result    *selection
	blocks    []*block
	locations []shapeLocation
}

// A Read is what a query needs from a table, merged over all references to it.
type Read struct {
	Table   *Table
	Columns []string
	Filter  parts.Filter
	Limit   int64
}

// SQL returns the DuckDB query, with relations[i] substituted for Reads[i].
func (p *Plan) SQL(relations []string) string {
	return p.replaceScanMarkers(p.sql, func(u *tableScan) string { return u.render(relations[u.readIndex]) })
}

// The limits of a translation, with every view expanded.
const (
	maxDepth      = 300
	maxSteps      = 500_000
	maxExpression = 8 << 20
	maxColumns    = 1664
	maxParams     = 65535
)

// A binder holds the state of one translation. It reports an error by a panic with
// a failure, which Translate recovers.
type binder struct {
	Options
	catalog Catalog
	plan    *Plan

	collationState
	outermostQuery *ast.SelectStmt // nil unless its rows go to a client

	scope            *scope
	collectedDeps    *[]*column // collects the input columns of an output that may be unneeded
	inView           bool
	hasHiddenColumns bool // some column is hidden from the user
	inRule           bool
	reader           string // the dataset whose definition is being translated
	errorOffset      int32  // the byte offset in the user's text that is being translated

	deferred []func() // steps that run after the whole query is translated

	nameCount, depth, stepCount, comparedBytes int
}

type failure struct{ err error }

// Translate translates a query.
func Translate(statement *Statement, catalog Catalog, options Options) (plan *Plan, err error) {
	b := &binder{Options: options, catalog: catalog, plan: &Plan{}, scope: &scope{level: &level{}}, errorOffset: -1}
	defer func() {
		switch recovered := recover().(type) {
		case nil:
		case failure:
			plan, err = nil, withPosition(recovered.err, statement.text, int(b.errorOffset))
		default:
			plan, err = nil, pg.Errorf(pg.Internal, "larder cannot translate this query: %v", recovered)
		}
	}()
	if b.Zone == nil {
		b.Zone = time.UTC
	}
	for _, param := range b.Params {
		b.plan.Params = append(b.plan.Params, param.Type)
	}
	if b.Store != nil {
		b.inView = true
		b.plan.sql = b.cacheResultSQL(b.queryWithDefaultCollation(statement.checkedQuery()))
	} else {
		b.outermostQuery = statement.query
		b.plan.sql = b.clientResultSQL(b.queryWithDefaultCollation(statement.checkedQuery()))
	}
	for i, t := range b.plan.Params {
		if t.Kind == pg.Unknown {
			b.plan.Params[i] = text
		}
	}
	for ; len(b.deferred) > 0; b.deferred = b.deferred[1:] {
		b.deferred[0]()
	}
	b.plan.collectReads()
	b.plan.SmallResult = b.plan.result != nil && b.plan.result.hasSmallResult()
	return b.plan, nil
}

func withPosition(err error, query string, offset int) error {
	if e, ok := err.(*pg.Error); ok && e.Cause == nil && offset >= 0 && offset <= len(query) { //nolint:errorlint // a wrapped error is not about the text
		return &pg.Error{Code: e.Code, Message: e.Message, Position: utf8.RuneCountInString(query[:offset]) + 1}
	}
	return err
}

// clientResultSQL returns the SQL of a result for a client.
func (b *binder) clientResultSQL(s *selection) string {
	b.plan.result, b.plan.ReturnsSet = s, s.block.level.setFunctionCount > 0
	for _, out := range s.outputs {
		b.resolveOutputType(out)
		if out.markNeeded(); out.typ.Kind == pg.TimestampTZ && b.Zone != time.UTC {
			out.textSQL = ""
		}
		b.plan.Columns = append(b.plan.Columns, Column{out.name, out.typ})
	}
	return s.sql()
}

// cacheResultSQL returns the SQL of a result for a cache.
func (b *binder) cacheResultSQL(s *selection) string {
	t := b.deriveTable(s, "")
	byName := map[string]*column{}
	for _, c := range t.columns {
		if byName[c.name] != nil {
			fail(pg.AmbiguousColumn, "column %q is given more than once; give each its own name", c.name)
		}
		byName[c.name] = c
	}
	columns := t.columns
	if len(b.Store.Columns) > 0 {
		columns = nil
		for _, name := range b.Store.Columns {
			columns = append(columns, t.mustFind(name))
		}
	}
	conjuncts := []parts.Filter{b.Store.Filter}
	if b.Store.Filter.Op == parts.OpAnd {
		conjuncts = b.Store.Filter.Operands
	}
	for _, filter := range conjuncts {
		if c := byName[filter.Column]; c != nil && isFilterable(c.typ) {
			restriction{column: c, filter: filter}.push()
		}
	}
	b.recordCollations(columns)
	items := make([]string, len(columns))
	for i, c := range columns {
		c.markNeeded()
		storedType, value := c.typ.StoredType(), c.expr
		if storedType.Kind == parts.Text {
			value = b.formatOutput(value)
		}
		items[i] = cast(value.sql, storedType.SQL()) + " as " + quoteName(c.name)
		b.plan.Columns = append(b.plan.Columns, Column{c.name, c.typ})
	}
	return "select " + strings.Join(items, ", ") + " from " + t.sql
}

func fail(code, format string, args ...any) {
	panic(failure{pg.Errorf(code, format, args...)})
}

func failUnsupported(format string, args ...any) {
	fail(pg.NotSupported, "%s is not supported", fmt.Sprintf(format, args...))
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(failure{err})
	}
	return value
}

// enter increments the nesting depth. The caller defers leave.
func (b *binder) enter() {
	if b.depth++; b.depth > maxDepth {
		fail(pg.TooComplex, "the query is nested more than %d deep", maxDepth)
	}
	if b.stepCount++; b.stepCount > maxSteps {
		fail(pg.TooComplex, "the query has more than %d terms", maxSteps)
	}
}

func (b *binder) leave() { b.depth-- }

// setErrorPosition records the byte offset to report with the next error.
func (b *binder) setErrorPosition(offset int32) {
	if !b.inView && offset >= 0 {
		b.errorOffset = offset
	}
}

func (b *binder) newName(prefix string) string {
	b.nameCount++
	return prefix + strconv.Itoa(b.nameCount)
}

// bindDefinition runs bind for a definition's SQL, with no outer names or parameters in scope and
// in UTC, so that it has the same meaning as its cache.
func (b *binder) bindDefinition(bind func()) {
	scope, inView, inRule, zone := b.scope, b.inView, b.inRule, b.Zone
	b.scope, b.inView, b.inRule, b.Zone = scope.detached(), true, false, time.UTC
	bind()
	b.scope, b.inView, b.inRule, b.Zone = scope, inView, inRule, zone
}

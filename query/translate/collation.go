package translate

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	ast "github.com/pganalyze/pg_query_go/v6"

	"github.com/larder-cache/larder/engine/collate"
	"github.com/larder-cache/larder/parts"
	"github.com/larder-cache/larder/query/pg"
)

const (
	collationMismatch      = "42P21"
	indeterminateCollation = "42P22"
)

// mustCollate is must for the errors of package collate, which have no SQLSTATE.
func mustCollate(sql string, err error) string {
	if errors.Is(err, collate.ErrIndeterminate) {
		fail(indeterminateCollation, "%v", err)
	} else if err != nil {
		fail(pg.NotSupported, "%v", err)
	}
	return sql
}

// A derivation is the precedence of an expression's collation, by PostgreSQL's rules.
type derivation uint8

const (
	// fromNothing is the derivation of a literal, and of text that is computed from other types. It
	// has the query's default collation.
	fromNothing  derivation = iota
	fromBytes               // a column of a source that has no collations
	fromDatabase            // a column with its database's default
	fromColumn
	fromClause // COLLATE
)

// A collation is the collation of an expression.
type collation struct {
	rules      *parts.Collation // nil stands for the query's default
	derivation derivation
	// mismatch is the name of another collation with the derivation fromClause.
	mismatch *string
}

// newColumnCollation returns the collation of a stored column.
func newColumnCollation(rules parts.Collation) collation {
	switch {
	case rules.Name != "":
		return collation{rules: &rules, derivation: fromColumn}
	case rules.Provider != "":
		return collation{rules: &rules, derivation: fromDatabase}
	}
	return collation{rules: &rules, derivation: fromBytes}
}

// nameCollation is the collation of the type name, unless an operand gives it another.
var nameCollation = newColumnCollation(parts.Collation{Provider: parts.ProviderLibc, Name: "C", Locale: "C"})

func (c collation) isNondeterministic() bool { return c.rules != nil && c.rules.Nondeterministic }

// sameAs reports whether both have the same rules, whatever their derivations.
func (c collation) sameAs(other collation) bool {
	if c.rules == nil || other.rules == nil {
		return c.rules == other.rules
	}
	return c.rules.Provider == other.rules.Provider && c.rules.Name == other.rules.Name && c.rules.Locale == other.rules.Locale
}

// implicit returns the collation that an outer query sees in an output with the collation c.
func (c collation) implicit() collation {
	if c.derivation == fromClause && c.rules == nil {
		return collation{}
	} else if c.derivation == fromClause {
		c.derivation = fromColumn
	}
	return c
}

// computed returns the collation of a value computed from one with the collation c, which is no
// longer a MySQL enum.
func (c collation) computed() collation {
	if c.rules != nil && c.rules.Enum != nil {
		c.rules = new(*c.rules)
		c.rules.Enum = nil
	}
	return c
}

func (c collation) name() string {
	if c.rules == nil {
		return "default"
	}
	return cmp.Or(c.rules.Name, "default")
}

// merge returns the collation of an operation on operands with the collations c and other. Between
// the defaults of two databases, the first wins.
func (c collation) merge(other collation) collation {
	switch {
	case other.derivation > c.derivation:
		return other
	case other.derivation < c.derivation, c.derivation < fromColumn, c.sameAs(other):
		return c
	case c.derivation == fromClause:
		c.mismatch = new(other.name())
		return c
	case c.rules.Provider == parts.ProviderMySQL && other.rules.Provider == parts.ProviderMySQL && rankMySQL(c) != rankMySQL(other):
		if rankMySQL(other) > rankMySQL(c) {
			return other
		}
		return c
	case c.rules.Provider == parts.ProviderConflict:
		c.rules = new(*c.rules)
		c.rules.Nondeterministic = c.rules.Nondeterministic || other.isNondeterministic()
		return c
	}
	return collation{derivation: fromColumn, rules: &parts.Collation{
		Provider: parts.ProviderConflict, Name: fmt.Sprintf("%q and %q", c.name(), other.name()),
		Nondeterministic: c.isNondeterministic() || other.isNondeterministic(),
	}}
}

// rankMySQL ranks collations as MySQL does: the larger character set wins, and then a binary order.
func rankMySQL(c collation) int {
	charset, _, _ := strings.Cut(c.rules.Locale, "_")
	return 2*map[string]int{"ascii": -1, "utf8": 1, "utf8mb3": 1, "utf8mb4": 2}[charset] + toInt(strings.HasSuffix(c.rules.Locale, "_bin"))
}

func (c collation) checkMismatch() {
	if c.mismatch != nil {
		fail(collationMismatch, "collation mismatch between explicit collations %q and %q", c.name(), *c.mismatch)
	}
}

func isCollatable(t pg.Type) bool { return t.Kind.IsText() || t.Kind == pg.Unknown }

// mergeCollations returns the collation of an operation on operands.
func mergeCollations(operands ...expr) (merged collation) {
	for _, operand := range operands {
		if isCollatable(operand.typ) {
			merged = merged.merge(operand.collation)
		}
	}
	merged.checkMismatch()
	return merged.computed()
}

// collationState is the part of a binder that derives collations.
type collationState struct {
	// operandCollation is merged from the operands of the current expression as they are translated.
	operandCollation collation
	// defaultCollation is that of the first database that the query or the current view reads.
	defaultCollation *parts.Collation
	// lackedDefault is set if defaultCollation was needed while it was still nil.
	lackedDefault bool
	// namedCollations holds the collations of the columns in the query's tables.
	namedCollations map[string]*parts.Collation
}

// deriveCollation returns translate(node), with the collation of its operands if it is text.
func (b *binder) deriveCollation(node *ast.Node, translate func(*ast.Node) expr) expr {
	outer := b.operandCollation
	b.operandCollation = collation{}
	e := translate(node)
	switch node.Node.(type) {
	case *ast.Node_ColumnRef, *ast.Node_CollateClause, *ast.Node_SubLink:
	default:
		if b.operandCollation.derivation != fromNothing {
			e.collation = b.operandCollation
		} else if e.typ.Kind == pg.Name {
			e.collation = nameCollation
		}
		e.collation = e.collation.computed()
	}
	if !isCollatable(e.typ) {
		e.collation = collation{}
	} else if e.typ.Kind == pg.Name && node.GetTypeCast().GetArg().GetAConst() != nil {
		rules, _ := collate.Find("C") // a literal has the collation of its type
		e.collation = collation{rules: &rules, derivation: fromColumn}
	}
	e.collation.checkMismatch()
	b.operandCollation = outer.merge(e.collation)
	return e
}

// resolveRules returns the rules by which text with the collation c is compared.
func (b *binder) resolveRules(c collation) parts.Collation {
	if rules := cmp.Or(c.rules, b.defaultCollation); rules != nil {
		return *rules
	}
	b.lackedDefault = true
	return parts.Collation{}
}

// queryWithDefaultCollation translates the statement or a view. It translates it again if it needed
// the default collation before it reached its first table.
func (b *binder) queryWithDefaultCollation(node *ast.SelectStmt) *selection {
	outerDefault, outerLacked := b.defaultCollation, b.lackedDefault
	b.defaultCollation, b.lackedDefault = nil, false
	s := b.query(node)
	if b.lackedDefault && b.defaultCollation != nil {
		s = b.query(node)
	}
	ownDefault := newColumnCollation(b.resolveRules(collation{}))
	for _, out := range s.outputs {
		if out.collation.rules == nil {
			out.collation = ownDefault // as in its cache
		}
	}
	b.defaultCollation, b.lackedDefault = cmp.Or(outerDefault, b.defaultCollation), outerLacked
	return s
}

// assignCollations sets the collations of the columns of a scan.
func (b *binder) assignCollations(u *tableScan) {
	collations := u.table.Collations
	if b.defaultCollation == nil && collations.Default.Provider != "" {
		b.defaultCollation = new(collations.Default)
	}
	databaseDefault := newColumnCollation(collations.Default)
	for _, c := range u.columns {
		if !isCollatable(c.typ) {
			continue
		}
		c.collation = databaseDefault
		if rules, ok := collations.Columns[c.name]; ok {
			if c.collation = newColumnCollation(rules); b.namedCollations == nil {
				b.namedCollations = map[string]*parts.Collation{}
			}
			b.namedCollations[rules.Name] = c.collation.computed().rules
		}
	}
}

// recordCollations records the collations of a result that is stored in a cache.
func (b *binder) recordCollations(columns []*column) {
	b.plan.Collations.Default = b.resolveRules(collation{})
	for _, c := range columns {
		if isCollatable(c.typ) {
			b.plan.Collations.Set(c.name, b.resolveRules(c.collation))
		}
	}
}

// collateClause translates COLLATE.
func (b *binder) collateClause(node *ast.CollateClause) expr {
	e := b.expr(node.Arg)
	b.setErrorPosition(node.Location)
	if !isCollatable(e.typ) {
		fail(pg.TypeMismatch, "collations are not supported by type %s", e.typ)
	}
	path := stringValues(node.Collname)
	name, explicit := path[len(path)-1], collation{derivation: fromClause}
	if explicit.rules = b.namedCollations[name]; explicit.rules == nil && name != "default" {
		rules, ok := collate.Find(name)
		if !ok {
			fail(pg.UndefinedObject, "collation %q does not exist: it is not one of PostgreSQL's, and no column of the query's tables has it", name)
		}
		explicit.rules = &rules
	}
	if explicit.isNondeterministic() {
		e.column = nil // its source would compare it by another collation
	}
	if e.collation = explicit; e.elements != nil {
		e.elements = mapSlice(e.elements, func(element expr) expr { return element.withCollation(explicit) })
	}
	return e
}

func (e expr) withCollation(c collation) expr {
	e.collation = c
	return e
}

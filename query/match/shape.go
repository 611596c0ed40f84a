// Package match decides whether stored rows can serve a query, and rewrites the query over them. It
// is used for cached results, projections and cached cubes.
//
// It works on the translator's SQL, in which equal expressions have equal text and any expression
// is valid in any position. It does no I/O and ignores versions: the caller must ensure that the
// stored rows are current.
package match

import (
	"github.com/larder-cache/larder/parts"
	"github.com/larder-cache/larder/query/pg"
)

// A Shape describes the output of one SELECT: a query, or the one that produced some stored rows.
// Views, subqueries and access rules that only filter and compute are inlined.
type Shape struct {
	// From identifies the rows. Its tables are called s1, s2 and so on.
	From string `json:"from"`
	// Dataset is set if From is exactly that dataset's own rows.
	Dataset string `json:"dataset,omitempty"`
	// Join is set if the query joins other rows to those of From, whose position Placeholder marks.
	Join  string      `json:"join,omitempty"`
	Where []Condition `json:"where,omitempty"`

	Grouped bool     `json:"grouped,omitempty"`
	Groups  []string `json:"groups,omitempty"`
	Sets    string   `json:"sets,omitempty"` // the list of a GROUP BY that has grouping sets
	Columns []Column `json:"columns"`
	// IsTopLevel is set if the columns go to a client, and not to an outer query.
	IsTopLevel bool `json:"shown,omitempty"`

	// Aggregates and Periods describe expressions that occur anywhere in the shape.
	Aggregates []Aggregate `json:"aggregates,omitempty"`
	Periods    []Period    `json:"periods,omitempty"`

	Distinct string   `json:"distinct,omitempty"` // the DISTINCT clause after SELECT
	Having   string   `json:"having,omitempty"`
	Order    []string `json:"order,omitempty"`
	Limit    string   `json:"limit,omitempty"` // the whole clause

	// NotReusableReason names any other construct that prevents its rows from serving another query.
	NotReusableReason string `json:"cut,omitempty"`
}

// Placeholder marks the position of a value or a table in a template. No query can contain it.
const Placeholder = "\x00?\x00"

// A Column is one output column. Stored rows name theirs c1, c2 and so on.
type Column struct {
	SQL string `json:"sql"`
	// Inexact is set if a stored value only approximates the true one: it was rounded for printing,
	// or is one of several that group together. It can only be returned to a client again.
	Inexact bool `json:"inexact,omitempty"`
}

// A Condition is one of the conjuncts of WHERE.
type Condition struct {
	SQL   string `json:"sql"`
	Bound *Bound `json:"bound,omitempty"`
	// Rule marks an access rule. No later condition may be evaluated on the rows that fail it.
	Rule bool `json:"rule,omitempty"`
}

// A Bound states that a condition is exactly a comparison of Of with constants.
type Bound struct {
	Of     string   `json:"of"`
	Kind   pg.Kind  `json:"kind"`
	Op     parts.Op `json:"op"` // OpIn, or an inequality
	Values []string `json:"values"`
}

// An Aggregate is one call of a DuckDB aggregate function. An average of exact numbers is
// translated to a sum and a count, so it is not an Aggregate itself.
type Aggregate struct {
	SQL      string `json:"sql"`
	Function string `json:"function"`
	Argument string `json:"argument"`
	Filter   string `json:"filter,omitempty"`
	Distinct bool   `json:"distinct,omitempty"`
	// Cast is the type to which SQL casts the call, without loss.
	Cast string `json:"cast,omitempty"`
	// Case is set for a sum whose argument is conditionally one value, and otherwise 0 or NULL.
	Case Case `json:"case,omitzero"`
	// Unstable is set if the value depends on the order of the rows, as a sum of
	// floating-point numbers does.
	Unstable bool `json:"unstable,omitempty"`
}

// A Case is CASE WHEN … THEN … ELSE, with an Else that is 0 or NULL.
type Case struct {
	When string `json:"when"`
	Then string `json:"then"`
	Else string `json:"else"`
}

// A Period is an expression of a timestamp that is constant within each Unit of time, or on each
// side of Edge.
type Period struct {
	SQL  string  `json:"sql"`
	Of   string  `json:"of"`
	Kind pg.Kind `json:"kind"` // the kind of Of
	Zone string  `json:"zone"`

	Unit string `json:"unit,omitempty"`
	// Edge, if Unit is empty, is the first timestamp of the later side, in microseconds.
	Edge int64 `json:"edge,omitempty"`
	// Start is set if the value identifies its period. It is a template that converts the value to
	// a timestamp in that period.
	Start string `json:"start,omitempty"`
}

// reuseBlocker names the construct that makes a shape's rows differ from all that its FROM and
// WHERE select, or returns "".
func (s *Shape) reuseBlocker() string {
	switch {
	case s.Limit != "":
		return "LIMIT"
	case s.Having != "":
		return "HAVING"
	case s.Distinct != "":
		return "DISTINCT"
	case s.Sets != "":
		return "grouping sets"
	case s.Join != "":
		return "a join"
	}
	return s.NotReusableReason
}

// Reusable reports whether rows of this shape could serve any other query.
func (s *Shape) Reusable() bool { return s.reuseBlocker() == "" }

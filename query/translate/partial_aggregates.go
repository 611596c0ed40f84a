package translate

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"

	ast "github.com/pganalyze/pg_query_go/v6"
	"google.golang.org/protobuf/proto"

	"github.com/larder-cache/larder/query/match"
	"github.com/larder-cache/larder/query/pg"
)

// A partialAggregate is an aggregate from which a measure is rolled up, such as the sum and the
// count of an average. If it is not itself a measure, it gets a hidden cube column that no query
// can reference.
type partialAggregate struct {
	match.Aggregate // its SQL is the name of that column
	node            *ast.FuncCall
}

// decomposeAggregate lists the per-group aggregates from which call can be derived.
func decomposeAggregate(call match.Aggregate) []match.Aggregate {
	if call.Function != "avg" {
		return []match.Aggregate{call}
	}
	sum, count := call, call
	sum.Function, count.Function = "sum", "count"
	return []match.Aggregate{sum, count}
}

// findPartialAggregates returns nil for a formula that cannot be rolled up.
func (f *formula) findPartialAggregates() (found []partialAggregate) {
	for i, call := range f.calls {
		for _, a := range decomposeAggregate(call) {
			if f.nested || !a.Mergeable() {
				return nil
			}
			node := proto.CloneOf(f.nodes[i])
			node.Funcname = []*ast.Node{ast.MakeStrNode(a.Function)}
			digest := sha256.Sum256([]byte(a.Argument + "\x00" + a.Filter))
			a.SQL = fmt.Sprintf("larder_%s_%x", a.Function, digest[:6])
			found = append(found, partialAggregate{a, node})
		}
	}
	return found
}

// partialAggregates lists the partial aggregates that are not among the cube's measures.
func (c *Cube) partialAggregates() (list []partialAggregate) {
	seen := map[string]bool{}
	for _, definition := range c.Measures {
		if f := parseFormula(definition); f.isAggregate() && len(f.partials) == 1 {
			seen[f.partials[0].SQL] = true
		}
	}
	for _, name := range slices.Sorted(maps.Keys(c.Measures)) {
		for _, i := range parseFormula(c.Measures[name]).partials {
			if !seen[i.SQL] {
				seen[i.SQL], list = true, append(list, i)
			}
		}
	}
	return list
}

// withPartialAggregates returns a copy of a cube's query with a column for each partial aggregate.
func withPartialAggregates(query *ast.SelectStmt, partials []partialAggregate) *ast.SelectStmt {
	query = proto.CloneOf(query)
	for _, i := range partials {
		call := &ast.Node{Node: &ast.Node_FuncCall{FuncCall: i.node}}
		query.TargetList = append(query.TargetList, ast.MakeResTargetNodeWithNameAndVal(i.SQL, call, -1))
	}
	return query
}

// dropInexact removes the partial aggregates of values whose sums would be rounded, and so are
// never rolled up.
func (t *table) dropInexact(partials []partialAggregate) {
	inexact := map[string]bool{}
	for _, i := range partials {
		inexact[i.Argument] = inexact[i.Argument] || (i.Function == "sum" && !hasExactSum(t.find(i.SQL).typ))
	}
	t.extractPartials(slices.DeleteFunc(slices.Clone(partials), func(i partialAggregate) bool { return !inexact[i.Argument] }))
}

func hasExactSum(t pg.Type) bool { return t.Kind.IsNumber() && t.Kind <= pg.Numeric && !t.Approximate }

// extractPartials removes the columns of partials from t, and returns them by name.
func (t *table) extractPartials(partials []partialAggregate) map[string]*column {
	extracted := map[string]*column{}
	for _, i := range partials {
		if c := t.find(i.SQL); c != nil {
			extracted[i.SQL] = c
		}
	}
	t.columns = slices.DeleteFunc(slices.Clone(t.columns), func(c *column) bool { return extracted[c.name] == c })
	return extracted
}

package translate

import (
	"slices"
	"strings"

	ast "github.com/pganalyze/pg_query_go/v6"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/larder-cache/larder/model"
)

// Traits reports whether the query's own text joins tables, and whether it aggregates rows.
func (s *Statement) Traits() (joins, aggregating bool) {
	var visit func(protoreflect.Message)
	visit = func(message protoreflect.Message) {
		switch node := message.Interface().(type) {
		case *ast.JoinExpr:
			joins = true
		case *ast.SelectStmt:
			joins, aggregating = joins || len(node.FromClause) > 1, aggregating || len(node.GroupClause) > 0
		case *ast.FuncCall:
			name := builtInName(node.Funcname)
			aggregating = aggregating || node.Over == nil && (aggregates[name] != nil || name == "measure")
		}
		visitChildren(message, visit)
	}
	visit(s.query.ProtoReflect())
	return joins || slices.ContainsFunc(s.Inputs(), func(input string) bool { return strings.Contains(input, model.RelationshipSeparator) }), aggregating
}

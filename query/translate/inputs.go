package translate

import (
	"maps"
	"slices"
	"strings"

	ast "github.com/pganalyze/pg_query_go/v6"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/larder-cache/larder/model"
)

// Inputs lists, sorted by name, the tables that the query references and the relationships that it
// follows from them.
func (s *Statement) Inputs() []string {
	found := map[string]bool{}
	inputScope{found: found}.walk(s.query.ProtoReflect())
	return slices.Sorted(maps.Keys(found))
}

// An inputScope holds the names that shadow tables at one point in a query.
type inputScope struct {
	found        map[string]bool
	commonTables []string          // the names that WITH defines
	aliases      map[string]string // the input that each name in FROM refers to
}

func (s inputScope) walk(message protoreflect.Message) {
	switch node := message.Interface().(type) {
	case *ast.WithClause, *ast.RangeVar: // handled by the enclosing SELECT
		return
	case *ast.SelectStmt:
		s = s.enter(node)
	case *ast.ColumnRef:
		if path := stringValues(node.Fields); len(path) > 2 && s.aliases[path[0]] != "" {
			s.found[s.aliases[path[0]]+model.RelationshipSeparator+strings.Join(path[1:len(path)-1], model.RelationshipSeparator)] = true
		}
	}
	visitChildren(message, s.walk)
}

func visitChildren(message protoreflect.Message, visit func(protoreflect.Message)) {
	message.Range(func(field protoreflect.FieldDescriptor, value protoreflect.Value) bool {
		switch {
		case field.Message() == nil:
		case field.IsList():
			for i := range value.List().Len() {
				visit(value.List().Get(i).Message())
			}
		default:
			visit(value.Message())
		}
		return true
	})
}

func (s inputScope) enter(query *ast.SelectStmt) inputScope {
	for _, node := range query.WithClause.GetCtes() {
		common, before := node.GetCommonTableExpr(), s
		s.commonTables = append(slices.Clip(s.commonTables), common.Ctename)
		if query.WithClause.Recursive {
			before = s
		}
		before.walk(common.Ctequery.ProtoReflect())
	}
	outer := s.aliases
	s.aliases = map[string]string{}
	maps.Copy(s.aliases, outer)
	for _, item := range query.FromClause {
		s.addFromItem(item)
	}
	return s
}

func (s inputScope) addFromItem(item *ast.Node) {
	if join := item.GetJoinExpr(); join != nil {
		s.addFromItem(join.Larg)
		s.addFromItem(join.Rarg)
	}
	table := item.GetRangeVar()
	if table == nil || (table.Schemaname == "" && slices.Contains(s.commonTables, table.Relname)) {
		return
	}
	input := QualifiedName(table.Schemaname, table.Relname)
	if from := s.aliases[table.Schemaname]; from != "" && table.Schemaname != "" {
		input = from + model.RelationshipSeparator + table.Relname
	}
	s.found[input], s.aliases[aliasOf(table)] = true, input
}

// QualifiedName returns the name of the dataset that SQL references as schema.name.
func QualifiedName(schema, name string) string {
	if schema == "" || schema == "public" {
		return name
	}
	return schema + "." + name
}

func aliasOf(table *ast.RangeVar) string {
	if table.Alias != nil {
		return table.Alias.Aliasname
	}
	return table.Relname
}

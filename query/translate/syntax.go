package translate

import (
	"fmt"
	"regexp"
	"strings"

	ast "github.com/pganalyze/pg_query_go/v6"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/larder-cache/larder/query/pg"
)

// handledFields lists, for each type of parse tree node, the fields that the translator either
// implements or rejects itself. A query that has any other node or sets any other field is an error,
// so no syntax is silently ignored, also after an upgrade of the parser. location is always handled.
var handledFields = map[protoreflect.Name]string{
	"SelectStmt": "distinct_clause target_list from_clause where_clause group_clause group_distinct having_clause window_clause " +
		"values_lists sort_clause limit_offset limit_count limit_option with_clause op all larg rarg",
	"ResTarget":       "name val",
	"WithClause":      "ctes recursive",
	"CommonTableExpr": "ctename aliascolnames ctematerialized ctequery",
	"GroupingSet":     "kind content",
	"SortBy":          "node sortby_dir sortby_nulls use_op",
	"WindowDef":       "name refname partition_clause order_clause frame_options start_offset end_offset",

	"RangeVar":       "schemaname relname inh relpersistence alias",
	"RangeSubselect": "lateral subquery alias",
	"RangeFunction":  "lateral ordinality functions alias",
	"JoinExpr":       "jointype is_natural larg rarg using_clause quals alias",
	"Alias":          "aliasname colnames",

	"A_Const":          "ival fval boolval sval isnull",
	"A_Expr":           "kind name lexpr rexpr",
	"A_ArrayExpr":      "elements",
	"A_Indirection":    "arg indirection",
	"A_Indices":        "is_slice lidx uidx",
	"A_Star":           "",
	"BoolExpr":         "boolop args",
	"BooleanTest":      "arg booltesttype",
	"CaseExpr":         "arg args defresult",
	"CaseWhen":         "expr result",
	"CoalesceExpr":     "args",
	"CollateClause":    "arg collname",
	"ColumnRef":        "fields",
	"FuncCall":         "funcname args agg_order agg_filter over agg_within_group agg_star agg_distinct func_variadic funcformat",
	"GroupingFunc":     "args",
	"MinMaxExpr":       "op args",
	"NamedArgExpr":     "arg name argnumber",
	"NullTest":         "arg nulltesttype",
	"ParamRef":         "number",
	"RowExpr":          "args row_format",
	"SQLValueFunction": "op typmod",
	"SubLink":          "sub_link_type testexpr oper_name subselect",
	"TypeCast":         "arg type_name",
	"TypeName":         "names typmods typemod array_bounds",

	"List": "items", "Integer": "ival", "Float": "fval", "Boolean": "boolval", "String": "sval",
}

// isHandled holds the fields of handledFields, and every field of the wrapper type Node whose value
// has a handled type.
var isHandled = func() map[protoreflect.FieldDescriptor]bool {
	handled := map[protoreflect.FieldDescriptor]bool{}
	variants := new(ast.Node).ProtoReflect().Descriptor().Fields()
	for i := range variants.Len() {
		node := variants.Get(i).Message()
		names, ok := handledFields[node.Name()]
		if !ok {
			continue
		}
		handled[variants.Get(i)], handled[node.Fields().ByName("location")] = true, true
		for name := range strings.FieldsSeq(names) {
			handled[node.Fields().ByName(protoreflect.Name(name))] = true
		}
	}
	return handled
}()

// syntaxNames describes, in terms of SQL, the unhandled fields that queries commonly set.
var syntaxNames = map[protoreflect.Name]string{
	"search_clause": "SEARCH", "cycle_clause": "CYCLE", "range_table_sample": "TABLESAMPLE", "bsval": "a bit string",
	"is_rowsfrom": "ROWS FROM", "coldeflist": "a list of column definitions", "join_using_alias": "an alias after USING",
	"catalogname": "a database name before a table name", "setof": "SETOF in a cast",
}

var writingSyntax = regexp.MustCompile(`^(into_clause|locking_clause|(insert|update|delete|merge)_stmt)$`)

// findUnhandledSyntax returns the error for a field under node that is not handled, or nil.
func findUnhandledSyntax(node protoreflect.Message) (err error) {
	node.Range(func(field protoreflect.FieldDescriptor, value protoreflect.Value) bool {
		switch {
		case !isHandled[field]:
			err = unhandledFieldError(field)
		case field.Message() == nil:
		case field.IsList():
			for i, list := 0, value.List(); i < list.Len() && err == nil; i++ {
				err = findUnhandledSyntax(list.Get(i).Message())
			}
		default:
			err = findUnhandledSyntax(value.Message())
		}
		return err == nil
	})
	return err
}

func unhandledFieldError(field protoreflect.FieldDescriptor) error {
	if writingSyntax.MatchString(string(field.Name())) {
		return pg.Errorf(pg.ReadOnly, "a query cannot change or lock rows: larder's SQL is read-only")
	}
	description, ok := syntaxNames[field.Name()]
	if !ok {
		description = fmt.Sprintf("the syntax %q", strings.ReplaceAll(string(field.Name()), "_", " "))
	}
	return pg.Errorf(pg.NotSupported, "%s is not supported", description)
}

// checkedQuery returns the parse tree of s, and fails if it has unhandled syntax.
func (s *Statement) checkedQuery() *ast.SelectStmt {
	return must(s.query, s.unhandledSyntax)
}

package translate

import (
	"strings"
	"time"

	ast "github.com/pganalyze/pg_query_go/v6"

	"github.com/larder-cache/larder/query/pg"
)

const windowFunctions = "row_number rank dense_rank percent_rank cume_dist ntile lag lead first_value last_value nth_value"

func (a *aggregation) window() expr {
	if a.distinct+a.order+a.filter != "" {
		failUnsupported("DISTINCT, ORDER BY or FILTER in a call of %s", a.name)
	}
	switch a.name {
	case "row_number", "rank", "dense_rank":
		return a.emitCall(a.name, bigint, a.requireArgs(0)...)
	case "percent_rank", "cume_dist":
		return a.emitCall(a.name, float8, a.requireArgs(0)...)
	case "ntile":
		if count := a.requireArgs(1)[0]; !count.constant && strings.Contains(count.sql, ".") {
			failUnsupported("ntile of a column")
		}
		return fillTemplate("cast($1 as integer)", int4, a.emitCall(a.name, bigint, a.coerceArg(a.args[0], int4)))
	case "first_value", "last_value":
		a.requireArgs(1)
	case "nth_value":
		a.requireArgs(2)
		if position := a.coerceArg(a.args[1], int4); !position.constant || position.text < "1" {
			a.args[1] = fillTemplate(raiseIf("$1 < 1", "22016", "argument of nth_value must be greater than zero", "$1"), int4, position)
		}
	}
	if len(a.args) == 0 || len(a.args) > 3 {
		a.failArgumentMismatch()
	}
	args := append([]expr{}, a.args...)
	if len(args) > 1 {
		args[1] = a.coerceArg(args[1], int4)
	}
	if len(args) > 2 {
		both := a.unify(a.name, args[0], args[2])
		args[0], args[2] = both[0], both[1]
	}
	args[0] = a.unify(a.name, args[0])[0]
	return a.emitCall(a.name, args[0].typ, args...)
}

// resolveWindow returns the window called name, with the clauses that it inherits.
func (b *binder) resolveWindow(name string, windows []*ast.Node) (partition, order []*ast.Node, definition *ast.WindowDef) {
	for i, node := range windows {
		if window := node.GetWindowDef(); window.Name == name {
			partition, order = b.inherited(window, windows[:i])
			return partition, order, window
		}
	}
	fail(pg.UndefinedObject, "window %q does not exist", name)
	return nil, nil, nil
}

func (b *binder) inherited(window *ast.WindowDef, windows []*ast.Node) (partition, order []*ast.Node) {
	if window.Refname == "" {
		return window.PartitionClause, window.OrderClause
	}
	partition, order, _ = b.resolveWindow(window.Refname, windows)
	if window.PartitionClause != nil || (order != nil && window.OrderClause != nil) {
		fail(pg.Windowing, "cannot override PARTITION BY or ORDER BY of window %q", window.Refname)
	}
	if order == nil {
		order = window.OrderClause
	}
	return partition, order
}

func (b *binder) windowSpec(window *ast.WindowDef) (sql string) {
	var partition, order []*ast.Node
	if named := b.scope.level.namedWindows; window.Name != "" {
		partition, order, window = b.resolveWindow(window.Name, named)
	} else {
		partition, order = b.inherited(window, named)
	}
	if len(partition) > 0 {
		keys := mapSlice(b.exprs(partition), b.defaultToText)
		for _, key := range keys {
			checkEquality(key.typ)
		}
		sql = "partition by " + joinSQL(mapSlice(keys, b.groupingKey), ", ")
	}
	return sql + b.innerOrderBy(order) + b.frame(window, order)
}

// The bits of a window's FrameOptions, as PostgreSQL's parser sets them. The bit of a
// frame's end is the one above that of its start.
const (
	frameNonDefault = 0x1
	frameRange      = 0x2
	frameRows       = 0x4
	frameUnbounded  = 0x20
	frameCurrent    = 0x200
	framePreceding  = 0x800
	frameFollowing  = 0x2000
	frameExclusion  = 0x8000
)

func (b *binder) frame(window *ast.WindowDef, order []*ast.Node) string {
	options := window.FrameOptions
	if options&frameNonDefault == 0 {
		return ""
	}
	mode := " groups"
	if options&frameRange != 0 {
		mode = " range"
	} else if options&frameRows != 0 {
		mode = " rows"
	}
	bound := func(options int32, offset *ast.Node) string {
		switch {
		case options&frameCurrent != 0:
			return "current row"
		case options&framePreceding != 0:
			return b.frameOffset(offset, mode, order) + " preceding"
		case options&frameFollowing != 0:
			return b.frameOffset(offset, mode, order) + " following"
		case options&frameUnbounded != 0:
			return "unbounded preceding"
		}
		return "unbounded following"
	}
	sql := mode + " between " + bound(options, window.StartOffset) + " and " + bound(options>>1, window.EndOffset)
	for i, rows := range []string{"current row", "group", "ties"} {
		if options&(frameExclusion<<i) != 0 {
			sql += " exclude " + rows
		}
	}
	return sql
}

func (b *binder) frameOffset(node *ast.Node, mode string, order []*ast.Node) string {
	ownScope := b.scope
	b.scope = &scope{parent: ownScope.parent, level: ownScope.level} // an offset is the same for every row
	offset, t := b.expr(node), bigint
	b.scope = ownScope
	if mode == " range" {
		if len(order) != 1 {
			fail(pg.Windowing, "RANGE with offset PRECEDING/FOLLOWING requires exactly one ORDER BY column")
		}
		switch key := b.expr(order[0].GetSortBy().Node).typ; {
		case key.Kind == pg.TimestampTZ && b.Zone != time.UTC:
			t, offset = interval, b.cast(offset, interval)
			if !offset.constant || strings.Contains(offset.text, " ") {
				fail(pg.NotSupported, "in a time zone other than UTC, a RANGE over a timestamp with time zone must be given in hours or less")
			}
		case key.Kind.IsNumber():
			t = pg.Type{Kind: max(key.Kind, pg.Int8)}
		default:
			t = interval
		}
	}
	switch offset = b.cast(offset, t); {
	case offset.null && !b.Describe:
		fail("22004", "frame offset must not be null")
	case strings.HasPrefix(offset.text, "-") && offset.text != "-0", offset.text == "NaN":
		fail("22013", "frame offset must not be negative")
	case t == interval && strings.Contains(offset.text, "-"), offset.text == "Infinity":
		failUnsupported("the frame offset %s", offset.text)
	}
	return offset.sql
}

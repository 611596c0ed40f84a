package httpapi

import (
	"cmp"
	"encoding/csv"
	"fmt"
	"maps"
	"math"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/larder-cache/larder/internal/sqltext"
	"github.com/larder-cache/larder/internal/suggest"
	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/query"
	"github.com/larder-cache/larder/query/pg"
)

const (
	defaultPageSize = 100
	maxPageSize     = 10_000
)

var (
	// pageOptions are the parameters that are not filters.
	pageOptions = []string{"select", "order", "limit", "offset"}
	operators   = map[string]string{"eq": "=", "neq": "<>", "lt": "<", "lte": "<=", "gt": ">", "gte": ">=", "like": "like", "ilike": "ilike"}
)

const filterForms = "OPERATOR.VALUE with eq, neq, lt, lte, gt, gte, like or ilike; in.A,B; or is.null; each also after not."

// A pageRequest is a request for rows, as SQL fragments. Every value is a parameter.
type pageRequest struct {
	dataset                    query.Dataset
	columns, conditions, order []string
	params                     []query.Param
	limit, offset              int64
}

func parsePageRequest(dataset query.Dataset, params url.Values) (*pageRequest, error) {
	p := &pageRequest{dataset: dataset, limit: defaultPageSize}
	for _, name := range slices.Sorted(maps.Keys(params)) {
		if slices.Contains(pageOptions, name) && len(params[name]) > 1 {
			return nil, fmt.Errorf("%s: is given more than once", name)
		}
		for _, value := range params[name] {
			if err := p.parseParam(name, value); err != nil {
				return nil, fmt.Errorf("%s: %w", name, err)
			}
		}
	}
	return p, nil
}

func (p *pageRequest) parseParam(name, value string) (err error) {
	switch name {
	case "limit":
		p.limit, err = parseIntInRange(value, 1, maxPageSize)
	case "offset":
		p.offset, err = parseIntInRange(value, 0, math.MaxInt32)
	case "select":
		p.columns, err = p.parseList(value, p.quoteColumn)
	case "order":
		p.order, err = p.parseList(value, func(item string) (string, error) {
			if column, err := p.quoteColumn(item); err == nil || !strings.HasPrefix(item, "-") {
				return column, err
			}
			column, err := p.quoteColumn(item[1:])
			return column + " desc", err
		})
	default:
		if len(name) > 2 && name[0] == '"' && name[len(name)-1] == '"' {
			name = name[1 : len(name)-1]
		}
		err = p.addFilter(name, value)
	}
	return err
}

func parseIntInRange(text string, minimum, maximum int64) (int64, error) {
	value, err := strconv.ParseInt(text, 10, 64)
	if err != nil || value < minimum || value > maximum {
		return 0, fmt.Errorf("%q is not a number from %d to %d", text, minimum, maximum)
	}
	return value, nil
}

func (p *pageRequest) quoteColumn(name string) (string, error) {
	var names []string
	for _, column := range p.dataset.Columns {
		if names = append(names, column.Name); column.Name == name {
			return sqltext.Name(name), nil
		}
	}
	return "", fmt.Errorf("%s has no column %q%s", p.dataset.Name, name, suggest.DidYouMean(name, names))
}

func (p *pageRequest) parseList(text string, convert func(string) (string, error)) ([]string, error) {
	lines, err := csv.NewReader(strings.NewReader(text)).ReadAll()
	if err != nil || len(lines) != 1 {
		return nil, fmt.Errorf("%q is not a list; separate its items by commas, and quote them as in CSV", text)
	}
	for i, item := range lines[0] {
		if lines[0][i], err = convert(item); err != nil {
			return nil, err
		}
	}
	return lines[0], nil
}

func (p *pageRequest) addParam(value string) (string, error) {
	p.params = append(p.params, query.Param{Text: value})
	return "$" + strconv.Itoa(len(p.params)), nil
}

func (p *pageRequest) addFilter(name, text string) error {
	condition, err := p.quoteColumn(name)
	if err != nil {
		return err
	}
	test, negated := strings.CutPrefix(text, "not.")
	switch operator, value, ok := strings.Cut(test, "."); {
	case test == "is.null":
		condition += " is null"
	case ok && operator == "in":
		var items []string
		items, err = p.parseList(value, p.addParam)
		condition += " in (" + strings.Join(items, ", ") + ")"
	case ok && operators[operator] != "":
		value, err = p.addParam(value)
		condition += " " + operators[operator] + " " + value
	default:
		return fmt.Errorf("%q is not a filter; write %s", text, filterForms)
	}
	if negated {
		condition = "not (" + condition + ")"
	}
	p.conditions = append(p.conditions, condition)
	return err
}

// buildSQL selects one row more than limit, to detect whether there is a next page.
func (p *pageRequest) buildSQL() string {
	sql := "select " + cmp.Or(strings.Join(p.columns, ", "), "*") + " from " + model.SQLName(p.dataset.Name)
	if p.conditions != nil {
		sql += " where " + strings.Join(p.conditions, " and ")
	}
	// Pagination is consistent only if the order has no ties.
	order := slices.Clone(p.order)
	for _, name := range p.dataset.Key {
		order = append(order, sqltext.Name(name))
	}
	for _, column := range p.dataset.Columns {
		switch kind := column.Type.Kind; {
		case len(p.dataset.Key) > 0:
		case column.Type.Array || kind > pg.UUID:
			order = append(order, sqltext.Name(column.Name)+"::text")
		default:
			order = append(order, sqltext.Name(column.Name))
		}
	}
	return fmt.Sprintf("%s order by %s limit %d offset %d", sql, strings.Join(order, ", "), p.limit+1, p.offset)
}

package query

import (
	"errors"

	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/parts"
	"github.com/larder-cache/larder/query/translate"
	"github.com/larder-cache/larder/sources"
)

// ErrNoSchema is returned by a check when the schema of an input is unknown.
var ErrNoSchema = errors.New("the columns of an input are not known")

// DescribeFunc returns a source's description of one of its datasets, with a nil Schema if that is
// unknown.
type DescribeFunc func(model.Dataset) sources.Description

// Check infers the schema of the dataset name from the schemas of the source datasets that it
// depends on. It reads no rows.
func Check(defs *model.Definitions, name string, describe DescribeFunc) (parts.Schema, error) {
	plan, err := translateDataset(access{defs: defs}, name, describe, translate.Options{Store: &translate.Slice{}})
	if err != nil {
		return nil, err
	}
	return storedSchema(plan), nil
}

// CheckFilter returns an error if where is not a valid rule filter for the dataset name. It reads
// no rows.
func CheckFilter(defs *model.Definitions, name, where string, describe DescribeFunc) error {
	role := model.Role{Read: map[string]model.Rule{name: {Where: where}}}
	_, err := translateDataset(access{defs, &role}, name, describe, translate.Options{})
	return err
}

func translateDataset(a access, name string, describe DescribeFunc, options translate.Options) (*translate.Plan, error) {
	statement, err := translate.Parse("select * from " + model.SQLName(name))
	if err != nil {
		return nil, err
	}
	return translate.Translate(statement, catalogFunc(func(schema, name string, _ bool) (*translate.Table, error) {
		d, err := a.resolveDataset(translate.QualifiedName(schema, name), true)
		if err != nil {
			return nil, err
		}
		table := a.buildTable(d)
		if d.Source == "" {
			table.SQL = d.SQL
			return table, nil
		}
		description := describe(d)
		if table.Schema = description.Schema; table.Schema == nil {
			return nil, ErrNoSchema
		}
		if table.Collations = description.Collations; len(table.Key) == 0 {
			table.Key = description.Key
		}
		return table, nil
	}), options)
}

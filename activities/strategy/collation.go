package strategy

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/larder-cache/larder/engine/collate"
	"github.com/larder-cache/larder/internal/sqltext"
	"github.com/larder-cache/larder/parts"
	"github.com/larder-cache/larder/tiers"
)

// foldTemplate normalizes strings that some collation treats as equal. Some collations equate ß
// with s and others with ss; the other characters have no accent that could be stripped.
const foldTemplate = `regexp_replace(translate(replace(replace(lower(strip_accents(rtrim(%s))), 'æ', 'ae'), 'œ', 'oe'), 'ßøłđıς', 'soldiσ'), 's+', 's', 'g')`

// foldKeySQL returns an expression of a key column that has one value for all the spellings that the
// source treats as equal. It uses foldTemplate for citext, and for a collation that has no key.
func (p *plan) foldKeySQL(alias, column string) string {
	value, collation := sqltext.Name(alias, column), p.Change.Progress.Collations.Of(column)
	if !slices.Contains(p.CaseInsensitiveColumns, column) {
		return value
	}
	if key, err := collate.EqualityKeySQL(collation, value); err == nil && collation.Nondeterministic {
		return key
	}
	return fmt.Sprintf(foldTemplate, value)
}

// replaceEquivalentKeys handles keys whose change the source's collation ignores, such as from "a"
// to "A". It removes every stored key that folds to an added one and fetches it again, so a false
// positive is harmless.
func (c *cache) replaceEquivalentKeys(ctx context.Context, p *plan) error {
	serving, key := c.Engine, p.Table.Key
	cached, err := c.scan(ctx, p, key, parts.Filter{})
	if err != nil {
		return err
	}
	defer cached.Close()
	added, err := serving.OpenParts(ctx, p.Change.Add.Parts, p.Change.Schema, key)
	if err != nil {
		return err
	}
	defer added.Close()
	conditions := make([]string, len(key))
	for i, name := range key {
		conditions[i] = p.foldKeySQL("cached", name) + " = " + p.foldKeySQL("added", name)
	}
	candidates, err := serving.Export(ctx, fmt.Sprintf("select %s from %s as cached semi join %s as added on %s anti join %[3]s as same on %[5]s",
		sqltext.Names(key), cached.SQL, added.SQL, strings.Join(conditions, " and "), tiers.SameKeySQL("cached", "same", key)), c.staging.target(added.Schema))
	if err != nil || len(candidates) == 0 {
		return err
	}
	candidateKeys, err := serving.OpenParts(ctx, candidates, added.Schema, nil)
	if err != nil {
		return err
	}
	defer candidateKeys.Close()
	remaining, err := c.fetchByKeys(ctx, p, candidateKeys.SQL)
	p.Change.Remove.Keys = append(p.Change.Remove.Keys, candidates...)
	p.Change.Add.Parts = append(slices.Clip(p.Change.Add.Parts), remaining...)
	return err
}

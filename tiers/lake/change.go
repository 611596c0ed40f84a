package lake

import (
	"context"
	"slices"

	"github.com/larder-cache/larder/parts"
	"github.com/larder-cache/larder/tiers"
	"github.com/larder-cache/larder/tiers/lake/format"
)

// applyChange returns all the files that the table has after c.
func (w *fileWriter) applyChange(ctx context.Context, c tiers.Change) ([]format.File, tiers.Outcome, error) {
	added, err := w.readFooters(ctx, c.Add.Parts)
	if err == nil && !c.Add.Unique {
		err = w.checkKey(ctx, added)
	}
	if err != nil {
		return nil, tiers.Outcome{}, err
	}
	head, rows := w.base.Record.Head, parts.CountRows(partsIn(added))
	if c.Replaces(head) {
		files, err := w.replaceFiles(ctx, added)
		return files, tiers.ReplacementOutcome(head, rows), err
	}
	files := w.base.Files
	if !slices.EqualFunc(head.Schema, w.record.Head.Schema, func(a, b parts.Column) bool { return a.Type.SQL() == b.Type.SQL() }) {
		// Few readers can widen a column on read, so retained rows are rewritten.
		if files, err = w.redistribute(ctx, partsOf(w.loc, files)); err != nil {
			return nil, tiers.Outcome{}, err
		}
	}
	m := &merge{fileWriter: w, files: files, added: added, where: c.Remove.Where, written: rows}
	defer m.close(ctx)
	if files, err = m.run(ctx, c.Remove.Keys); err != nil {
		return nil, tiers.Outcome{}, err
	}
	outcome := tiers.Outcome{Written: m.written, Deleted: m.deleted}
	outcome.Rows, _ = format.SumSizes(files)
	return files, outcome, nil
}

func (w *fileWriter) replaceFiles(ctx context.Context, added []input) ([]format.File, error) {
	if w.record.PartCount == 0 || w.record.PartCount == len(added) && len(w.partitioning.Fields) == 0 &&
		!slices.ContainsFunc(added, func(in input) bool { return !in.reusable }) {
		return w.addInputs(ctx, added)
	}
	return w.redistribute(ctx, partsIn(added))
}

func (w *fileWriter) checkKey(ctx context.Context, added []input) error {
	if len(w.key) == 0 || len(added) == 0 {
		return nil
	}
	keys, err := w.engine.OpenParts(ctx, partsIn(added), w.schema, w.key)
	if err != nil {
		return err
	}
	defer keys.Close()
	return tiers.CheckKey(ctx, w.engine.DB(), keys.SQL, w.schema, w.key)
}

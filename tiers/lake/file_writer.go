package lake

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/larder-cache/larder/engine"
	"github.com/larder-cache/larder/internal/fault"
	"github.com/larder-cache/larder/internal/footer"
	"github.com/larder-cache/larder/internal/objects"
	"github.com/larder-cache/larder/internal/sqltext"
	"github.com/larder-cache/larder/parts"
	"github.com/larder-cache/larder/tiers/lake/bounds"
	"github.com/larder-cache/larder/tiers/lake/format"
)

// maxBoundBytes is the maximum length of a text column's bounds in the log.
const maxBoundBytes = 64

// A fileWriter writes the data files of one commit.
type fileWriter struct {
	engine       *engine.Engine
	loc          format.Location
	base         *format.State
	live         map[string]bool // the names of base's files
	record       format.Record   // of the commit
	schema       parts.Schema
	key          []string
	target       parts.Target
	partitioning bounds.Partitioning

	mu           sync.Mutex
	createdFiles []string // the names of the files that it wrote
}

func (t *Tier) newFileWriter(loc format.Location, base *format.State, record format.Record) (*fileWriter, error) {
	w := &fileWriter{
		engine: t.config.Files, loc: loc, base: base, live: setOf(namesOf(base.Files)),
		record: record, schema: record.Schema(), key: record.Head.Key,
	}
	w.target = t.newTarget(loc, base, w.schema)
	var err error
	if w.partitioning, err = record.Partitioning(); err != nil {
		return nil, err
	}
	return w, fault.Permanent(w.schema.CheckPrecision())
}

// An input is a part whose footer has been read.
type input struct {
	parts.Part
	file format.File
	// reusable is true if the part can be one of the table's files without a rewrite.
	reusable bool
}

// newFileName returns the name of a part that was written to the table's directory for this commit.
func (w *fileWriter) newFileName(part parts.Part) (string, bool) {
	name, ok := objects.RelativePath(w.loc.Dir, part.Path)
	return name, ok && partNamePattern.MatchString(name) && !w.live[name]
}

// readFooters reads the footers of the parts in list, and omits those with no rows.
func (w *fileWriter) readFooters(ctx context.Context, list []parts.Part) ([]input, error) {
	inputs := make([]input, len(list))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(objects.MaxConcurrency)
	for i, part := range list {
		group.Go(func() error {
			partFooter, err := footer.Read(ctx, part.Path, part.Bytes)
			if err != nil {
				return err
			}
			in := input{Part: part, file: format.File{Bytes: part.Bytes, File: w.truncateBounds(bounds.FromFooter(partFooter, w.schema))}}
			in.Rows = in.file.Rows
			in.file.Name, in.reusable = w.newFileName(part)
			_, inOnePartition := w.partitioning.PartitionOf(in.file.File)
			in.reusable = in.reusable && inOnePartition && bounds.Matches(partFooter, w.target)
			inputs[i] = in
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	return slices.DeleteFunc(inputs, func(in input) bool { return in.Rows == 0 }), nil
}

func (w *fileWriter) truncateBounds(file bounds.File) bounds.File {
	for i, column := range w.schema {
		if !slices.ContainsFunc(w.partitioning.Fields, func(f bounds.Field) bool { return f.Position == i }) {
			file.Columns[i] = file.Columns[i].Truncate(column.Type.Kind, maxBoundBytes)
		}
	}
	return file
}

func partsIn(inputs []input) []parts.Part {
	list := make([]parts.Part, len(inputs))
	for i, in := range inputs {
		list[i] = in.Part
	}
	return list
}

// addInputs converts inputs to table files: reusable ones as they are, and the others by rewriting.
func (w *fileWriter) addInputs(ctx context.Context, inputs []input) ([]format.File, error) {
	var files []format.File
	var toRewrite []parts.Part
	for _, in := range inputs {
		if in.reusable {
			files = append(files, in.file)
		} else {
			toRewrite = append(toRewrite, in.Part)
		}
	}
	copied, err := w.copyParts(ctx, toRewrite, w.groupByPartition())
	return append(files, copied...), err
}

// redistribute rewrites parts into the table's PartCount files, divided among the partitions with
// at least one each.
func (w *fileWriter) redistribute(ctx context.Context, list []parts.Part) ([]format.File, error) {
	g := w.groupByPartition()
	if w.record.PartCount == 0 || len(list) == 0 {
		return w.copyParts(ctx, list, g)
	}
	rows, err := w.engine.OpenParts(ctx, list, w.schema, nil)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	filesPerPartition, window := w.record.PartCount, ""
	if groups := strings.Join(g.By, ", "); groups != "" {
		var partitions int
		query := "select count(*) from (select distinct " + groups + " from " + rows.SQL + " as added)"
		if err := w.engine.DB().QueryRowContext(ctx, query).Scan(&partitions); err != nil {
			return nil, engine.ClassifyError(err)
		}
		filesPerPartition, window = max(1, filesPerPartition/partitions), "partition by "+groups
	}
	if len(w.key) > 0 {
		window += " order by " + sqltext.Names(w.key)
	}
	g.By, g.SinglePart = append(g.By, fmt.Sprintf("ntile(%d) over (%s)", filesPerPartition, window)), true
	return w.writeFiles(ctx, "from "+rows.SQL+" as added", g)
}

// groupByPartition returns a grouping that separates partitions, each in key order.
func (w *fileWriter) groupByPartition() engine.Grouping {
	var g engine.Grouping
	for _, field := range w.partitioning.Fields {
		period := engine.PeriodStartSQL(field.Column, field.By, w.record.Timezone)
		switch field.Type.Kind {
		case parts.Text, parts.Binary:
			period = "sha256(" + period + ")"
		case parts.Date, parts.Timestamp, parts.TimestampTZ:
			period = "epoch_us(" + period + ")"
		}
		g.By, g.Order = append(g.By, period), w.key
	}
	return g
}

func (w *fileWriter) copyParts(ctx context.Context, list []parts.Part, g engine.Grouping) ([]format.File, error) {
	if len(list) == 0 {
		return nil, nil
	}
	rows, err := w.engine.OpenParts(ctx, list, w.schema, nil)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	return w.writeFiles(ctx, "from "+rows.SQL+" as added", g)
}

// writeFiles writes the rows of query to files. g must separate their partitions.
func (w *fileWriter) writeFiles(ctx context.Context, query string, g engine.Grouping) ([]format.File, error) {
	written, err := w.engine.ExportGroups(ctx, query, w.target, g)
	w.mu.Lock()
	for _, part := range written {
		name, _ := w.newFileName(part)
		w.createdFiles = append(w.createdFiles, name)
	}
	w.mu.Unlock()
	if err != nil {
		return nil, err
	}
	inputs, err := w.readFooters(ctx, written)
	files := make([]format.File, len(inputs))
	for i, in := range inputs {
		if files[i] = in.file; err == nil {
			err = w.setPartitionBounds(ctx, in)
		}
	}
	return files, err
}

// setPartitionBounds reads a file's partition value from its first row if that is a text too long
// for the footer.
func (w *fileWriter) setPartitionBounds(ctx context.Context, in input) error {
	for _, field := range w.partitioning.Fields {
		column := &in.file.Columns[field.Position]
		if field.Type.Kind != parts.Text && field.Type.Kind != parts.Binary || column.NullCount == in.Rows || column.HasRange && column.Min == column.Max {
			continue
		}
		rows, err := w.engine.OpenParts(ctx, []parts.Part{in.Part}, w.schema, []string{field.Name})
		if err != nil {
			return err
		}
		var value []byte
		err = w.engine.DB().QueryRowContext(ctx, "from "+rows.SQL+" as added limit 1").Scan(&value)
		rows.Close()
		if err != nil {
			return engine.ClassifyError(err)
		}
		*column = bounds.ConstantColumn(bounds.Value(value))
	}
	return nil
}

// discardFiles deletes the files that w wrote, except those in retained. Maintenance deletes any
// that remain.
func (w *fileWriter) discardFiles(ctx context.Context, retained []format.File) {
	retainedNames := setOf(namesOf(retained))
	var locations []string
	for _, name := range w.createdFiles {
		if !retainedNames[name] {
			locations = append(locations, objects.Join(w.loc.Dir, name))
		}
	}
	_ = objects.Remove(ctx, locations...)
}

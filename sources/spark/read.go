package spark

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"uuid"

	"golang.org/x/sync/errgroup"

	"github.com/larder-cache/larder/internal/fault"
	"github.com/larder-cache/larder/internal/footer"
	"github.com/larder-cache/larder/internal/objects"
	"github.com/larder-cache/larder/parts"
	"github.com/larder-cache/larder/sources"
)

const parallelFooters = 16

// Read makes Spark write the rows into a new subdirectory of target.Dir.
func (s *Source) Read(ctx context.Context, chunk sources.Chunk, target parts.Target) (written []parts.Part, err error) {
	dir := objects.Join(target.Dir, uuid.New().String())
	err = s.withRelation(ctx, chunk.Query, true, func(c *session, r *relation) error { return c.writeParquet(ctx, r, chunk.Query, target, dir) })
	if err == nil {
		written, err = collectParts(ctx, dir, target.Final)
	}
	if len(written) == 0 {
		_ = objects.RemoveAll(context.WithoutCancel(ctx), dir) // maintenance deletes any leftover files
	} else if target.OnRowsWritten != nil {
		target.OnRowsWritten(parts.CountRows(written))
	}
	return written, err
}

func (s *session) writeParquet(ctx context.Context, r *relation, q sources.Query, target parts.Target, dir string) error {
	list, renamed, ids := make([]string, len(target.Schema)), make([]string, len(target.Schema)), map[string]string{}
	for i, column := range target.Schema {
		current, found := r.schema.Find(column.Name)
		if wide, ok := current.Type.Widen(column.Type); !found || !ok || wide.SQL() != column.Type.SQL() {
			return fmt.Errorf("column %q changed as the read began", column.Name)
		}
		// The library parses the name of a column with metadata as SQL, so the column first gets a
		// simple alias.
		alias := fmt.Sprint("c", i)
		list[i] = "cast(" + quoteName(column.Name) + " as " + formatSparkType(column.Type) + ") as " + alias
		renamed[i] = alias + " as " + quoteName(column.Name)
		if len(target.FieldIDs) > 0 {
			ids[alias] = fmt.Sprintf(`{"parquet.field.id": %d}`, target.FieldIDs[i])
		}
	}
	selection, err := r.fromClause(q)
	if err != nil {
		return err
	}
	if q.Limit > 0 {
		selection += fmt.Sprint(" limit ", q.Limit)
	}
	uri, err := s.toHadoopURI(ctx, dir)
	if err != nil {
		return err
	}
	frame, err := s.Sql(ctx, "select "+strings.Join(list, ", ")+selection)
	if err == nil && len(ids) > 0 {
		frame, err = frame.WithMetadata(ctx, ids)
	}
	if err == nil {
		frame, err = frame.SelectExpr(ctx, renamed...)
	}
	if err != nil {
		return err
	}
	return frame.Write().Format("parquet").Save(ctx, uri)
}

// collectParts reads the row counts of the files that Spark wrote, and removes the empty ones.
func collectParts(ctx context.Context, dir string, final bool) ([]parts.Part, error) {
	entries, err := objects.List(ctx, dir)
	if err != nil {
		return nil, err
	}
	if !slices.ContainsFunc(entries, func(e objects.Entry) bool { return e.Name == "_SUCCESS" }) {
		return nil, fault.Permanentf("the files that Spark wrote did not appear in %s; the cluster and larder must reach the same storage", objects.StripOptions(dir))
	}
	slices.SortFunc(entries, func(a, b objects.Entry) int { return strings.Compare(a.Name, b.Name) })
	written := make([]parts.Part, len(entries))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelFooters)
	for i, entry := range entries {
		group.Go(func() error {
			if strings.HasPrefix(entry.Name, "part-") && strings.HasSuffix(entry.Name, ".parquet") {
				read, err := footer.Read(ctx, entry.Location, entry.Size)
				if err != nil {
					return err
				}
				written[i] = parts.Part{Path: entry.Location, Rows: read.GetNumRows(), Bytes: entry.Size}
			}
			if written[i].Rows == 0 {
				return objects.Remove(ctx, entry.Location)
			}
			if final && objects.IsLocal(dir) {
				return objects.Sync(entry.Location)
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	return slices.DeleteFunc(written, func(p parts.Part) bool { return p.Rows == 0 }), nil
}

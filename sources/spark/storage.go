package spark

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"os"
	"path"
	"regexp"
	"strconv"
	"strings"

	"github.com/larder-cache/larder/internal/fault"
	"github.com/larder-cache/larder/internal/objects"
	"github.com/larder-cache/larder/parts"
)

var globMetacharacters = regexp.MustCompile(`[\\*?\[\]{},]`)

// toHadoopURI converts location to a Hadoop URI. The cluster accesses it with its own credentials.
func (s *session) toHadoopURI(ctx context.Context, location string) (string, error) {
	if objects.IsLocal(location) {
		return "file://" + location, s.checkSharedDirectories(ctx)
	}
	plain, options := objects.Split(location)
	scheme, rest, _ := strings.Cut(plain, "://")
	switch scheme {
	case "s3":
		return "s3a://" + rest, nil
	case "azblob":
		query, _ := url.ParseQuery(options) // already parsed when the bucket was opened
		container, key, _ := strings.Cut(rest, "/")
		return "abfss://" + container + "@" + cmp.Or(query.Get("storage_account"), os.Getenv("AZURE_STORAGE_ACCOUNT")) + ".dfs.core.windows.net/" + key, nil
	default:
		return plain, nil
	}
}

// checkSharedDirectories prevents executors from writing to their local disks, where the rows would
// be lost with no error.
func (s *session) checkSharedDirectories(ctx context.Context) error {
	if s.sharedDirectories {
		return nil
	}
	master, err := s.Config().GetWithDefault(ctx, "spark.master", "")
	if err == nil && !strings.HasPrefix(master, "local") {
		return fault.Permanentf("the cluster's executors cannot access a directory on this machine; use the lake tier with `storage.lake` in a bucket, " +
			"or add /;shared_folders=true to the URL if they all mount it at the same path")
	}
	return err
}

// createInputView creates a temporary view of input. The view is empty unless read is set.
func (s *session) createInputView(ctx context.Context, view string, input Input, read bool) error {
	stored, list := make([]string, len(input.Schema)), make([]string, len(input.Schema))
	nulls := make([]string, len(input.Schema))
	for i, c := range input.Schema {
		stored[i], list[i] = quoteName(c.Name)+" "+formatSparkType(c.Type), quoteName(c.Name)
		nulls[i] = "cast(null as " + formatSparkType(c.Type) + ") as " + quoteName(c.Name)
		if c.Type.Kind == parts.UUID {
			list[i] = fmt.Sprintf("regexp_replace(lower(hex(%s)), '(.{8})(.{4})(.{4})(.{4})', '$1-$2-$3-$4-') as %[1]s", quoteName(c.Name))
		}
	}
	from := "(select " + strings.Join(nulls, ", ") + " limit 0)"
	if read && len(input.Parts) > 0 {
		from = quoteName("larder files of " + view)
		if err := s.createFilesView(ctx, from, strings.Join(stored, ", "), input.Parts); err != nil {
			return err
		}
	}
	_, err := s.Sql(ctx, "create temporary view "+quoteName(view)+" as select "+strings.Join(list, ", ")+" from "+from)
	return err
}

func (s *session) createFilesView(ctx context.Context, view, columns string, list []parts.Part) error {
	dir := parentDir(list[0].Path)
	for _, part := range list {
		for !strings.HasPrefix(part.Path, objects.StripOptions(dir)+"/") && objects.StripOptions(dir) != "" {
			dir = parentDir(dir)
		}
	}
	names := make([]string, len(list))
	for i, part := range list {
		names[i], _ = objects.RelativePath(dir, part.Path)
	}
	uri, err := s.toHadoopURI(ctx, dir)
	if err != nil {
		return err
	}
	escape := func(text string) string { return globMetacharacters.ReplaceAllString(text, `\$0`) }
	for i := range names {
		names[i] = escape(names[i])
	}
	glob := escape(uri) + "/{" + strings.Join(names, ",") + "}"
	if _, err := s.Sql(ctx, "create temporary view "+view+" ("+columns+") using parquet options (path "+quoteString(glob)+")"); err != nil {
		return err
	}
	// A glob silently skips missing files.
	counted, err := s.queryStrings(ctx, "select cast(count(*) as string) from "+view, 1)
	if expected := strconv.FormatInt(parts.CountRows(list), 10); err == nil && counted[0][0] != expected {
		return fmt.Errorf("spark finds %s of the %s rows in %s", counted[0][0], expected, uri)
	}
	return err
}

func parentDir(location string) string {
	plain, _ := objects.Split(location)
	dir, _ := path.Split(plain)
	return strings.TrimSuffix(dir, "/") + strings.TrimPrefix(location, plain)
}

// quoteString returns a string literal, for where Spark accepts no expression.
func quoteString(value string) string {
	return "'" + strings.NewReplacer(`\`, `\\`, `'`, `\'`).Replace(value) + "'"
}

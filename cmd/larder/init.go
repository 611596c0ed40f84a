package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/larder-cache/larder/coordinator/propose"
	"github.com/larder-cache/larder/internal/objects"
	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/model/config"
)

// initResult is the JSON output of init.
type initResult struct {
	File      string         `json:"file"`
	Variables []string       `json:"variables"`
	Source    propose.Source `json:"source"`
}

func (a *app) initCommand() *cobra.Command {
	var sparkURL string
	command := &cobra.Command{
		Use:   "init URL",
		Short: "Write a larder.yaml for a source",
		Long: `Writes a file with a cached mapping for each table of a source: its key, its
foreign keys as relationships, and a strategy that suits its size, columns and
indexes. A password in the URL becomes a variable. Beside it goes
larder.schema.json, for editors. No file is overwritten.`,
		Example: "  larder init postgres://me@localhost/shop\n  larder init '${SHOP_URL}'\n  larder init ./exports -f exports.yaml",
		Args:    validateArgCount(1, 1),
		RunE: func(command *cobra.Command, args []string) error {
			return a.initialize(command.Context(), strings.TrimSpace(args[0]), sparkURL)
		},
	}
	addSparkFlag(command, &sparkURL)
	return command
}

func addSparkFlag(command *cobra.Command, url *string) {
	command.Flags().StringVar(url, "spark", "", "the sc:// `URL` of the Spark cluster that reads a jdbc: URL")
}

func (a *app) initialize(ctx context.Context, url, sparkURL string) error {
	path, err := filepath.Abs(a.file)
	if err != nil {
		return err
	}
	errExists := usagef("%s already exists; name another file with -f, or see the source's tables with `larder discover`", a.file)
	if _, err := os.Lstat(path); err == nil {
		return errExists
	}
	defs, name, err := buildDefinitions(url, sparkURL)
	if err != nil {
		return err
	}
	source, err := propose.InspectSource(ctx, defs, name)
	if err != nil {
		return err
	}
	// A relative path was typed relative to the working directory, but would be resolved against
	// the file's directory.
	if filepath.Dir(path) != defs.Dir {
		if url, err = model.ResolveSourceURL(url, defs.Dir); err != nil {
			return err
		}
	}
	url, variables := model.ReplacePasswordsWithVariables(name, url)
	sparkURL, tokens := model.ReplacePasswordsWithVariables(propose.Cluster, sparkURL)
	variables = append(variables, tokens...)
	if err := objects.PutIfAbsent(ctx, path, []byte(source.RenderFile(url, sparkURL, variables))); errors.Is(err, fs.ErrExist) {
		return errExists
	} else if err != nil {
		return err
	}
	schema := filepath.Join(filepath.Dir(path), config.SchemaFile)
	if err := objects.PutIfAbsent(ctx, schema, config.Schema()); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return a.print(initResult{a.file, variables, source}, func() {
		skippedCount := a.logUnreadableTables(source)
		a.printf("wrote %s: source %s, %s\n", a.file, name, formatCount(len(source.Tables)-skippedCount, "mapping"))
		if len(variables) > 0 {
			a.printf("the password is not in it: set %s\n", strings.Join(variables, " and "))
		}
		if skippedCount < len(source.Tables) {
			a.printf("read it through, then load the caches with `larder refresh --all`\n")
		} else {
			a.notef("found no table to cache; check the URL, and what its user may read")
		}
	})
}

// buildDefinitions returns definitions with one source, whose url comes from the command line.
func buildDefinitions(url, sparkURL string) (defs *model.Definitions, name string, err error) {
	dir, err := os.Getwd()
	if err != nil {
		return nil, "", err
	}
	expanded, err := model.Secrets(nil).Expand(url, os.LookupEnv)
	if err != nil {
		return nil, "", usagef("%w", err)
	}
	if expanded, err = model.ResolveSourceURL(expanded, dir); err != nil {
		return nil, "", usagef("the URL %w", err)
	}
	name = model.DeriveSourceName(expanded)
	defs = &model.Definitions{Dir: dir, Sources: map[string]model.Source{name: {URL: url}}}
	switch jdbc := model.SourceKind(expanded) == model.SchemeJDBC; {
	case jdbc && sparkURL == "":
		return nil, "", usagef("a jdbc: source is read through Spark; add --spark sc://HOST:PORT")
	case jdbc:
		defs.Sources = map[string]model.Source{name: {URL: url, Spark: propose.Cluster}, propose.Cluster: {URL: sparkURL}}
	case sparkURL != "":
		return nil, "", usagef("--spark is for a jdbc: URL")
	}
	return defs, name, nil
}

func (a *app) logUnreadableTables(source propose.Source) (count int) {
	for _, table := range source.Tables {
		if table.Error != "" {
			count++
			a.notef("%s", escapeControls(fmt.Sprintf("%s cannot be cached as it is: %s", table.Table, table.Error)))
		}
	}
	return count
}

package main

import (
	"github.com/spf13/cobra"

	"github.com/larder-cache/larder/model/config"
)

func (a *app) schemaCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "schema",
		Short: "Print the JSON Schema of larder.yaml, for editors",
		Long: `Prints the JSON Schema with which an editor completes, explains and checks the
keys of larder.yaml. Save it beside the file, and begin the file with:

  # yaml-language-server: $schema=./` + config.SchemaFile,
		Example: "  larder schema > " + config.SchemaFile,
		Args:    validateArgCount(0, 0),
		RunE: func(*cobra.Command, []string) error {
			_, err := a.stdout.Write(config.Schema())
			return err
		},
	}
}

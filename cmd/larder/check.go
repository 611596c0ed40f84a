package main

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/model/config"
	"github.com/larder-cache/larder/query"
)

// checkResult is the JSON output of check.
type checkResult struct {
	Valid    bool           `json:"valid"`
	Problems model.Problems `json:"problems"`
}

func (a *app) checkCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "check",
		Short:   "Check the file, with no server and no source",
		Example: "  larder check -f staging.yaml",
		Args:    validateArgCount(0, 0),
		RunE: func(*cobra.Command, []string) error {
			file, err := a.readFile(true)
			if err != nil {
				return err
			}
			definitions, parseErr := config.Parse(file.Path, []byte(file.Text), query.Inputs)
			result := checkResult{Valid: parseErr == nil, Problems: model.Problems{}}
			errors.As(parseErr, &result.Problems)
			return errors.Join(parseErr, a.print(result, func() {
				if result.Valid {
					a.printf("%s is valid: %s, %s, %s, %s\n", a.file,
						formatCount(len(definitions.Sources), "source"), formatCount(len(definitions.Mappings), "mapping"),
						formatCount(len(definitions.Views), "view"), formatCount(len(definitions.Jobs), "job"))
				}
			}))
		},
	}
}

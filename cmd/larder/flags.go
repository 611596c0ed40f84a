package main

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/larder-cache/larder/server/httpapi"
)

const namesHelp = "A NAME may be a glob (shop.*), +name (with its inputs) or name+ (with what reads it)."

// bindSelection binds command's arguments, --all and --pool to selection.
func bindSelection(command *cobra.Command, selection *httpapi.Selection) {
	command.Flags().BoolVar(&selection.All, "all", false, "every cache")
	command.Flags().IntVar(&selection.Pool, "pool", 0, "at most `N` runs at once")
	command.Args = func(command *cobra.Command, args []string) error {
		switch {
		case selection.All == (len(args) > 0):
			return fmt.Errorf("%s takes either names or --all", command.Name())
		case command.Flags().Changed("pool") && selection.Pool < 1:
			return errors.New("--pool must be at least 1")
		}
		selection.Names = args
		return validateArgCount(0, -1)(command, args)
	}
}

// parsePairs parses the KEY=VALUE arguments of flag.
func parsePairs(flag, key string, arguments []string) (map[string]string, error) {
	values := map[string]string{}
	for _, pair := range arguments {
		name, value, ok := strings.Cut(pair, "=")
		if !ok || name == "" {
			return nil, usagef("%s: write %s=VALUE, not %q", flag, key, pair)
		}
		if _, repeated := values[name]; repeated {
			return nil, usagef("%s: %q is given twice", flag, name)
		}
		values[name] = value
	}
	return values, nil
}

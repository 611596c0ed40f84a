package main

import (
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/larder-cache/larder/testenv/manual"
)

// validateUsage returns the usage error of a command line, without running it.
func validateUsage(args []string) error {
	root := (&app{stdout: io.Discard, stderr: io.Discard}).rootCommand()
	root.SetIn(strings.NewReader(""))
	root.InitDefaultHelpCmd()
	command, rest, err := root.Find(args)
	if err != nil {
		return err
	}
	command.InitDefaultHelpFlag()
	command.InitDefaultVersionFlag()
	if err := command.ParseFlags(rest); err != nil {
		return err
	}
	return command.ValidateArgs(command.Flags().Args())
}

func parseInvocations(shell string) (invocations [][]string) {
	for _, command := range manual.Commands(shell) {
		invocations = append(invocations, manual.LarderArgs(command)...)
	}
	return invocations
}

func TestEveryCommandHasValidExamples(t *testing.T) {
	for _, command := range (&app{}).rootCommand().Commands() {
		invocations := parseInvocations(command.Example)
		assert.True(t, slices.ContainsFunc(invocations, func(args []string) bool { return slices.Contains(args, command.Name()) }), "%s has no example", command.Name())
		for _, args := range invocations {
			assert.NoError(t, validateUsage(args), "%q", args)
		}
	}
	for _, invalid := range []string{"larder refrsh a", "larder refresh", "X=1 larder sql 'a | b' c | jq", "true && larder status --chek"} {
		assert.Error(t, validateUsage(parseInvocations(invalid)[0]), invalid)
	}
}

func TestManualUsesValidCommandsAndListsAll(t *testing.T) {
	for _, page := range manual.Pages(t, "../..") {
		for _, block := range page.BlocksIn("sh") {
			for _, args := range parseInvocations(block.Text) {
				assert.NoError(t, validateUsage(args), "%s: %q", block.Position, args)
			}
		}
		if page.Name == "docs/commands.md" {
			for _, command := range (&app{}).rootCommand().Commands() {
				assert.Regexp(t, "`"+command.Name()+"[ `]", page.Text, "%s lacks a command", page.Name)
			}
		}
	}
}

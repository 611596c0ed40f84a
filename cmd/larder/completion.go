package main

import (
	"context"
	"maps"
	"slices"
	"strings"
	"unicode"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/model/config"
)

// addCompletion adds the completion command, and registers a completion function for each command's
// arguments and flags.
func (a *app) addCompletion(root *cobra.Command) {
	arguments := map[string]cobra.CompletionFunc{
		"discover": a.completeOne(sourceNames),
		"cache":    a.completeOne(datasetNames),
		"uncache":  a.completeOne(cacheNames),
		"refresh":  a.completeMany(cacheNames),
		"validate": a.completeMany(cacheNames),
		"status":   a.completeMany(cacheNames),
		"runs":     a.completeOne(cacheNames),
		"run":      a.completeOne(jobNames),
		"pause":    a.completeOne(jobNames, cacheNames),
		"resume":   a.completeOne(jobNames, cacheNames),
		"wait":     a.completeOne(newRunIDLister(model.Queued, model.Running)),
		"cancel":   a.completeOne(newRunIDLister(model.Queued, model.Running)),
		"retry":    a.completeOne(newRunIDLister(model.Failed, model.Cancelled, model.Skipped)),
		"init":     cobra.FixedCompletions(nil, cobra.ShellCompDirectiveFilterDirs),
	}
	values := map[string]cobra.CompletionFunc{
		"cache --tier":   completeWords(config.CacheChoices("tier")...),
		"cache --format": completeWords(config.CacheChoices("format")...),
		"cache --set":    completeSetting,
		"sql --format":   completeWords(sqlFormats...),
		"serve --ports":  completeWords("auto"),
	}
	for _, command := range append(root.Commands(), root) {
		if command.ValidArgsFunction = arguments[command.Name()]; command.ValidArgsFunction == nil {
			command.ValidArgsFunction = cobra.NoFileCompletions
		}
		command.LocalFlags().VisitAll(func(flag *pflag.Flag) {
			complete := values[command.Name()+" --"+flag.Name]
			if complete == nil {
				complete = completeByPlaceholder(flag)
			}
			_ = command.RegisterFlagCompletionFunc(flag.Name, complete) // The flag exists and is registered once.
		})
	}
	root.ValidArgsFunction = nil // Its arguments are the commands.

	root.InitDefaultCompletionCmd()
	if completion, _, err := root.Find([]string{"completion"}); err == nil {
		completion.Short = "Print the script with which a shell completes commands and names"
		completion.Example = `  source <(larder completion bash)
  larder completion zsh > "${fpath[1]}/_larder"
  larder completion fish > ~/.config/fish/completions/larder.fish`
	}
}

func completeWords(choices ...string) cobra.CompletionFunc {
	return cobra.FixedCompletions(choices, cobra.ShellCompDirectiveNoFileComp)
}

// completeByPlaceholder completes paths for a flag whose usage placeholder is FILE or DIRECTORY.
func completeByPlaceholder(flag *pflag.Flag) cobra.CompletionFunc {
	switch placeholder, _ := pflag.UnquoteUsage(flag); placeholder {
	case "FILE":
		return cobra.FixedCompletions(nil, cobra.ShellCompDirectiveDefault)
	case "DIRECTORY":
		return cobra.FixedCompletions(nil, cobra.ShellCompDirectiveFilterDirs)
	}
	return cobra.NoFileCompletions
}

func completeSetting(_ *cobra.Command, _ []string, prefix string) ([]cobra.Completion, cobra.ShellCompDirective) {
	var completions []cobra.Completion
	if key, _, hasKey := strings.Cut(prefix, "="); hasKey {
		for _, value := range config.CacheChoices(key) {
			completions = append(completions, key+"="+value)
		}
		return completions, cobra.ShellCompDirectiveNoFileComp
	}
	descriptions := config.CacheKeys()
	for _, key := range slices.Sorted(maps.Keys(descriptions)) {
		completions = append(completions, cobra.CompletionWithDesc(key+"=", descriptions[key]))
	}
	return completions, cobra.ShellCompDirectiveNoFileComp | cobra.ShellCompDirectiveNoSpace
}

// completeOne completes a command's only argument.
func (a *app) completeOne(listers ...lister) cobra.CompletionFunc {
	return func(command *cobra.Command, args []string, prefix string) ([]cobra.Completion, cobra.ShellCompDirective) {
		if len(args) > 0 {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		return a.listCompletions(command.Context(), listers, prefix, nil), cobra.ShellCompDirectiveNoFileComp
	}
}

// completeMany completes a selection, in which a name may have a "+" prefix.
func (a *app) completeMany(listers ...lister) cobra.CompletionFunc {
	return func(command *cobra.Command, args []string, prefix string) ([]cobra.Completion, cobra.ShellCompDirective) {
		name, withInputs := strings.CutPrefix(prefix, "+")
		completions := a.listCompletions(command.Context(), listers, name, args)
		for i := 0; withInputs && i < len(completions); i++ {
			completions[i] = "+" + completions[i]
		}
		return completions, cobra.ShellCompDirectiveNoFileComp
	}
}

func (a *app) listCompletions(ctx context.Context, listers []lister, prefix string, args []string) []cobra.Completion {
	completions := slices.DeleteFunc(a.listNames(ctx, listers), func(name string) bool {
		// The shell protocol has one name per line, terminated by a tab.
		return !strings.HasPrefix(name, prefix) || slices.Contains(args, name) || strings.ContainsFunc(name, unicode.IsControl)
	})
	slices.Sort(completions)
	return slices.Compact(completions)
}

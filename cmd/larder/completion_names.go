package main

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/larder-cache/larder/client"
	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/model/config"
	"github.com/larder-cache/larder/query"
	"github.com/larder-cache/larder/server/datadir"
)

const (
	// completionTimeout bounds how long shell completion waits for a server.
	completionTimeout  = 3 * time.Second
	runCompletionLimit = 100
)

// A lister lists the names of one kind, from the file and from a server. Either function may be
// nil.
type lister struct {
	fromFile   func(*model.Definitions) []string
	fromServer func(context.Context, *client.Client) ([]string, error)
}

// listNames reads the file and queries a server that is already running; it never starts one. It
// ignores errors, which would corrupt the user's command line.
func (a *app) listNames(ctx context.Context, listers []lister) (names []string) {
	ctx, cancel := context.WithTimeout(ctx, completionTimeout)
	defer cancel()
	var defs *model.Definitions
	if file, _ := a.readFile(false); file != nil {
		defs, _ = config.Parse(file.Path, []byte(file.Text), query.Inputs)
	}
	server := a.findRunningServer()
	for _, kind := range listers {
		if defs != nil && kind.fromFile != nil {
			names = append(names, kind.fromFile(defs)...)
		}
		if server != nil && kind.fromServer != nil {
			serverNames, _ := kind.fromServer(ctx, server)
			names = append(names, serverNames...)
		}
	}
	return names
}

func (a *app) findRunningServer() *client.Client {
	address, token := a.server, a.token
	if address == "" {
		server, _ := datadir.Dir(a.resolveDataDir()).ReadServerInfo()
		if server == nil {
			return nil
		}
		address, token = server.HTTP, server.Token
	}
	running, _ := client.New(address, token)
	return running
}

var (
	sourceNames = lister{fromFile: func(d *model.Definitions) []string { return slices.Collect(maps.Keys(d.Sources)) }}

	datasetNames = lister{
		fromFile: (*model.Definitions).Names,
		fromServer: func(ctx context.Context, c *client.Client) ([]string, error) {
			list, err := c.Datasets(ctx)
			return list.Names, err
		},
	}

	cacheNames = lister{
		fromFile: func(d *model.Definitions) []string {
			return slices.DeleteFunc(d.Names(), func(name string) bool { return !d.IsCached(name) })
		},
		fromServer: func(ctx context.Context, c *client.Client) (names []string, err error) {
			status, err := c.Status(ctx)
			for _, cache := range status.Caches {
				names = append(names, cache.Dataset)
			}
			return names, err
		},
	}

	jobNames = lister{
		fromFile: func(d *model.Definitions) []string { return slices.Collect(maps.Keys(d.Jobs)) },
		fromServer: func(ctx context.Context, c *client.Client) (names []string, err error) {
			list, err := c.Jobs(ctx)
			for _, job := range list.Jobs {
				names = append(names, job.Name)
			}
			return names, err
		},
	}
)

// newRunIDLister lists the ids of recent runs with one of statuses, and of the jobs that requested
// them.
func newRunIDLister(statuses ...model.Status) lister {
	return lister{fromServer: func(ctx context.Context, c *client.Client) (ids []string, err error) {
		history, err := c.Runs(ctx, "", runCompletionLimit)
		for _, run := range history.Runs {
			if slices.Contains(statuses, run.Status) {
				ids = append(append(ids, run.ID), run.RequestIDs...)
			}
		}
		return ids, err
	}}
}

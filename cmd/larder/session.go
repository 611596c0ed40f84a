package main

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/larder-cache/larder/client"
	"github.com/larder-cache/larder/coordinator/definitions"
	"github.com/larder-cache/larder/model/config"
)

// A session is a command's connection to a server.
type session struct {
	*app
	*client.Client
	// definitions is nil if there is no file.
	definitions *definitions.File
}

// fileMode specifies how a command handles the definitions file before it runs.
type fileMode int

const (
	warnIfChanged    fileMode = iota // warn if the file differs from the applied definitions
	applyIfTemporary                 // like warnIfChanged, but apply the file if the server is temporary
	requireFile                      // require the file, which the command itself processes
	optionalFile                     // like warnIfChanged, and create a data directory even without a file
)

type action func(ctx context.Context, s session, args []string) error

// withSession returns a cobra RunE function that runs act in a session.
func (a *app) withSession(mode fileMode, act action) func(*cobra.Command, []string) error {
	return func(command *cobra.Command, args []string) (err error) {
		ctx := command.Context()
		s := session{app: a}
		if s.definitions, err = a.readFile(mode == requireFile); err != nil {
			return err
		}
		if s.Client, err = a.connect(ctx, s.definitions != nil || mode == optionalFile); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, s.Close(context.WithoutCancel(ctx))) }()
		if err := s.handleFile(ctx, mode); err != nil {
			return err
		}
		return act(ctx, s, args)
	}
}

func (a *app) resolveDataDir() string {
	if a.dataDir != "" {
		return a.dataDir
	}
	return filepath.Join(filepath.Dir(a.file), ".larder")
}

func (a *app) connect(ctx context.Context, mayCreate bool) (*client.Client, error) {
	if a.server != "" {
		return client.New(a.server, a.token)
	}
	if _, err := os.Stat(a.resolveDataDir()); !mayCreate && errors.Is(err, fs.ErrNotExist) {
		return nil, usagef("no %s and no data directory %s; name one with -f or --data-dir, or try `larder demo`", a.file, a.resolveDataDir())
	}
	binary, err := os.Executable()
	if err != nil {
		return nil, err
	}
	return client.Connect(ctx, a.resolveDataDir(), binary)
}

// readFile returns nil if the file does not exist, required is false and the user did not name it.
func (a *app) readFile(required bool) (*definitions.File, error) {
	file, err := os.Open(a.file)
	if errors.Is(err, fs.ErrNotExist) {
		if !required && a.file == defaultFile {
			return nil, nil
		}
		return nil, usagef("%s: no such file; write one, or name another with -f", a.file)
	}
	if err != nil {
		return nil, usagef("%w", err)
	}
	defer func() { _ = file.Close() }()

	text, err := io.ReadAll(io.LimitReader(file, config.MaxFileSize+1))
	switch {
	case err != nil:
		return nil, usagef("%w", err)
	case len(text) > config.MaxFileSize:
		return nil, usagef("%s: larger than the limit of %s", a.file, formatSize(config.MaxFileSize))
	case !utf8.Valid(text):
		return nil, usagef("%s: not UTF-8; save it in that encoding", a.file)
	}
	path, err := filepath.Abs(a.file)
	return &definitions.File{Path: path, Text: string(text)}, err
}

func (s session) handleFile(ctx context.Context, mode fileMode) error {
	if s.definitions == nil || mode == requireFile {
		return nil
	}
	if mode == applyIfTemporary && s.Temporary {
		return s.applyIfChanged(ctx)
	}
	differs, err := s.FileDiffers(ctx, *s.definitions)
	if differs {
		s.notef("%s differs from the definitions in use; `larder plan` shows how, and `larder apply` applies it", s.file)
	}
	return err
}

func (s session) applyIfChanged(ctx context.Context) error {
	plan, err := s.Apply(ctx, *s.definitions, definitions.ApplyOptions{IfChanged: true, NoWait: true})
	if err != nil {
		return err
	}
	s.logApplied(plan)
	for _, job := range plan.Jobs {
		if job, err = s.followJob(ctx, job); err != nil {
			return err
		}
		// The requested command may still succeed, or even fix this failure.
		if err := jobError(job); err != nil {
			s.notef("%s", err)
		}
	}
	return nil
}

func (a *app) logApplied(plan definitions.Plan) {
	if len(plan.Changes) > 0 {
		a.notef("applied %s: %s", a.file, formatCount(len(plan.Changes), "change"))
	}
}

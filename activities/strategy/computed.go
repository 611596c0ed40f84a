package strategy

import (
	"context"
	"maps"
	"time"

	"github.com/larder-cache/larder/model"
)

// planComputed recomputes a view in full, regardless of its strategy: a change to an input can
// affect any row, and no watermark tracks it.
func (p *planner) planComputed(ctx context.Context) error {
	in := inputState{oldest: time.Now().UTC(), contents: map[string]string{}, seen: map[string]bool{}}
	if err := p.collectInputs(ctx, p.dataset, &in); err != nil {
		return err
	}
	p.Change.Progress.Inputs = in.contents
	if p.attempt.Work.IfInputsChanged && p.isIncremental() && !in.live && maps.Equal(in.contents, p.Change.Base.Progress.Inputs) {
		p.addNote("its inputs have not changed")
	} else if err := p.planLoad(ctx); err != nil {
		return err
	}
	p.Change.Progress.FreshAsOf = in.oldest
	return nil
}

// inputState is the state of all the inputs of a computed dataset.
type inputState struct {
	contents map[string]string
	oldest   time.Time
	live     bool // some inputs are read from their source
	seen     map[string]bool
}

func (p *planner) collectInputs(ctx context.Context, dataset model.Dataset, in *inputState) error {
	for _, name := range dataset.Inputs {
		if in.seen[name] {
			continue
		}
		in.seen[name] = true
		input, err := p.definitions.Dataset(name)
		if err != nil {
			return err
		}
		head, err := p.Catalog.ServedHead(ctx, input)
		switch {
		case err != nil:
			return err
		case head.Loaded():
			in.contents[input.Name] = head.ContentID()
			if head.Progress.FreshAsOf.Before(in.oldest) {
				in.oldest = head.Progress.FreshAsOf
			}
		case input.Source != "":
			in.live = true
		default:
			if err := p.collectInputs(ctx, input, in); err != nil {
				return err
			}
		}
	}
	return nil
}

package train

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/nn/nn"
	"github.com/nn/nn/data"
	"github.com/nn/nn/internal/fail"
	"github.com/nn/nn/internal/notebook"
	"github.com/nn/nn/internal/option"
)

// ErrStop is what a callback returns to end [Trainer.Fit] without an error.
var ErrStop = errors.New("training was stopped")

// FitOption is a setting of [Trainer.Fit].
type FitOption func(*fit)

type fit struct {
	*Trainer
	loader     *data.Loader
	epochs     int
	validation *data.Loader
	progress   progress
	afterStep  []func(step int, loss float64) error
	afterEpoch []func(Epoch) error
	judge      judge
	checkpoint checkpoint
	ofAverage  bool

	position position
	history  History
}

// Epochs sets the passes over the data, by default 1.
func Epochs(n int) FitOption { return func(f *fit) { f.epochs = n } }

// Validate evaluates on loader after each epoch.
func Validate(loader *data.Loader) FitOption {
	return func(f *fit) {
		if f.validation = loader; loader == nil {
			fail.With("the validation loader is nil")
		}
	}
}

// Progress writes a line for each epoch to w, and a progress bar too if w is a terminal.
// By default both go to standard error if it is a terminal, a notebook shows a bar and a loss curve,
// and nothing is written otherwise.
func Progress(w io.Writer) FitOption { return func(f *fit) { f.progress = progressTo(w) } }

// AfterStep calls back with the trainer's count of steps and the batch's loss. An error ends the fit.
func AfterStep(callback func(step int, loss float64) error) FitOption {
	return func(f *fit) {
		if f.afterStep = append(f.afterStep, callback); callback == nil {
			fail.With("the callback of train.AfterStep is nil")
		}
	}
}

// AfterEpoch calls back with the record of each epoch. An error ends the fit.
func AfterEpoch(callback func(Epoch) error) FitOption {
	return func(f *fit) {
		if f.afterEpoch = append(f.afterEpoch, callback); callback == nil {
			fail.With("the callback of train.AfterEpoch is nil")
		}
	}
}

// Fit trains for some epochs, and resets any state that the model carries before each. It
// returns the finished epochs, also with an error. If ctx ends, or a notebook's Stop button is pressed,
// it stops between two updates.
func (t *Trainer) Fit(ctx context.Context, loader *data.Loader, options ...FitOption) (History, error) {
	f := &fit{Trainer: t, loader: loader, epochs: 1, progress: defaultProgress()}
	ctx, release := notebook.Stoppable(ctx)
	defer release()
	err := f.run(ctx, options)
	f.endPanel(err)
	return f.history, err
}

func (f *fit) run(ctx context.Context, options []FitOption) (err error) {
	defer fail.Recover(&err)
	for set := range option.Given(options) {
		set(f)
	}
	if f.epochs < 1 {
		return fmt.Errorf("got %d epochs, want at least 1", f.epochs)
	}
	fail.Check(f.ready(f.loader))
	f.join()
	fail.Check(f.Flush())
	fail.Check(f.resume())
	f.startPanel()
	for {
		if err := f.agree("starting an epoch", f.judge.verdict(f.history, f.epochs)); errors.Is(err, ErrStop) {
			break
		} else if err != nil {
			return err
		}
		number := len(f.history) + 1
		if err := f.epoch(ctx, number); errors.Is(err, ErrStop) {
			fail.Check(f.agree("stopping", f.judge.afterStop(f.history)))
			break
		} else if err != nil {
			return fmt.Errorf("epoch %d: %w", number, err)
		}
	}
	fail.Check(f.group.OnFirst("ending a fit", func() error { return f.judge.restore(f.judged().model, f.history) }))
	if f.judge.path != "" {
		f.align()
	}
	return nil
}

func (t *Trainer) ready(loader *data.Loader) error {
	if t.err == nil && (loader == nil || loader.Len() == 0) {
		return errors.New("the loader is nil, or not from data.NewLoader or data.FromDataset")
	}
	return t.err
}

func (f *fit) epoch(ctx context.Context, number int) error {
	bar := f.progress.start(number, f.epochs, f.loader.Len(), f.position.Batch)
	defer bar.stop()
	f.position.clock = time.Now()
	if err := f.trainEpoch(ctx, bar); err != nil {
		return err
	}
	p := &f.position
	if f.validation != nil {
		fail.Check(f.validation.Seek(p.Epoch, 0)) // a checkpoint then fixes its order too
		sums, err := f.judged().evaluate(ctx, f.validation)
		if err != nil {
			return errors.Join(fmt.Errorf("validation: %w", err), f.save())
		}
		p.Current.Validation = sums
	}
	p.tick()
	p.Current.Train.settle(f.metrics)
	record := p.Current.epoch(number, f.metrics)
	p.Finished, p.Current, p.Epoch, p.Batch = append(p.Finished, p.Current), tallies{}, p.Epoch+1, 0
	f.history = append(f.history, record)
	bar.stop()
	f.progress.report(record)
	if err := f.group.OnFirst("keeping the best model", func() error { return f.judge.keep(f.judged().model, f.history) }); err != nil {
		return err
	}
	f.reduceRate()
	var err error
	for _, callback := range f.afterEpoch {
		if err = callback(record); err != nil {
			break
		}
	}
	fail.Check(f.loader.Seek(p.Epoch, 0)) // validation or a callback may have looped over it
	err = f.agree("ending an epoch", err)
	f.align() // a callback may have changed one rank only, and unlike processors round differently
	return f.saveAfter(err)
}

// trainEpoch trains on the batches of the epoch that are still to come.
func (f *fit) trainEpoch(ctx context.Context, bar *bar) error {
	p := &f.position
	if p.Batch == f.loader.Len() { // resumed just before validation
		return nil
	}
	if p.Batch == 0 {
		f.model.Reset()
	}
	e := f.share(f.loader)
	defer e.Close()
	p.Epoch = e.Number()
	var stop error
	for {
		if f.objective.Waiting() == 0 {
			if stop = f.agree("between steps", cmp.Or(stop, context.Cause(ctx))); stop != nil || f.checkpoint.due(f.steps) {
				if err := f.saveAfter(stop); err != nil {
					return err
				}
			}
		}
		more := e.Next()
		if err := f.agree("loading a batch", e.Err()); err != nil || !more {
			return err
		}
		figures, err := f.step(e.Batch())
		if err == nil && e.Position() == f.loader.Len() {
			err = f.Flush()
		}
		if err != nil {
			return err
		}
		p.Batch = e.Position()
		p.Current.Train.add(f.metrics, figures)
		bar.advance(p.Current.Train.loss())
		for _, callback := range f.afterStep {
			stop = cmp.Or(stop, callback(f.steps, figures.Cost))
		}
	}
}

// Evaluate returns the loss and metrics over one epoch of loader, in evaluation mode.
// It resets any state that the model carries in that mode, before and after.
func (t *Trainer) Evaluate(ctx context.Context, loader *data.Loader) (_ Scores, err error) {
	defer fail.Recover(&err)
	fail.Check(t.ready(loader))
	t.align()
	ctx, release := notebook.Stoppable(ctx)
	defer release()
	return fail.Must(t.evaluate(ctx, loader)).scores(t.metrics), nil
}

func (t *Trainer) evaluate(ctx context.Context, loader *data.Loader) (_ *tally, err error) {
	defer fail.Recover(&err)
	t.model.Reset(nn.Evaluation)
	defer t.model.Reset(nn.Evaluation)
	e, sums := t.share(loader), new(tally)
	defer e.Close()
	for {
		more, err := e.Next(), e.Err()
		if more {
			err = context.Cause(ctx)
		}
		if err = t.agree("loading a batch to evaluate", err); err != nil || !more {
			sums.settle(t.metrics)
			return sums, err
		}
		sums.add(t.metrics, t.objective.Evaluate(e.Batch()))
	}
}

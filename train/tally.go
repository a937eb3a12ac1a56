package train

import (
	"bytes"
	"encoding/gob"
	"encoding/json"

	"github.com/nn/nn/internal/learn"
)

// tally adds up the figures of Trainer.measure.
type tally struct {
	terms   learn.Tally
	totals  [][]float64
	logged  []logged
	unsplit bool // whether the first term holds the whole loss, as in a checkpoint of format 1
}

func (t *tally) add(metrics []Metric, f learn.Figures) {
	if t.unsplit && len(t.terms) > 0 && f.Parts[0].Weight != 0 {
		for _, p := range f.Parts[1:] { // the batches so far have added nothing to the later terms
			t.terms = append(t.terms, 0, t.terms[1]*p.Weight/f.Parts[0].Weight)
		}
	}
	t.terms, t.unsplit = t.terms.Add(f.Parts), false
	if len(t.totals) == 0 {
		t.totals = make([][]float64, len(metrics))
	}
	for _, count := range f.Each { // of each rank in turn
		for i, numbers := range f.More[:count] {
			if i < len(metrics) {
				t.totals[i] = metrics[i].Add(t.totals[i], numbers)
			} else {
				t.logged = addLogged(t.logged, numbers)
			}
		}
		f.More = f.More[count:]
	}
}

// settle follows the last batch.
func (t *tally) settle(metrics []Metric) {
	for i, total := range t.totals {
		if metrics[i].settle != nil {
			t.totals[i] = metrics[i].settle(total)
		}
	}
}

func (t *tally) loss() float64 { return t.terms.Cost() }

func (t *tally) scores(metrics []Metric) Scores {
	s := Scores{Loss: t.loss(), Metrics: map[string]float64{}, Totals: map[string][]float64{}}
	for i, m := range metrics {
		if s.Totals[m.Name] = t.totals[i]; m.Value != nil {
			s.Metrics[m.Name] = m.Value(t.totals[i])
		}
	}
	for _, l := range t.logged {
		s.Metrics[l.Name] = l.Terms.Cost()
	}
	return s
}

// savedTally is a tally for gob, which unlike JSON has NaN and infinity, and writes 0 in one byte.
type savedTally struct {
	Terms       []float64
	Sum, Weight float64 // of the whole loss, in files without Terms
	Totals      [][]float64
	Logged      []logged
}

func (t *tally) saved() savedTally {
	if t.unsplit {
		return savedTally{Sum: t.terms[0], Weight: t.terms[1], Totals: t.totals}
	}
	return savedTally{Terms: t.terms, Totals: t.totals, Logged: t.logged}
}

func (t *tally) MarshalJSON() ([]byte, error) {
	var encoded bytes.Buffer
	if err := gob.NewEncoder(&encoded).Encode(t.saved()); err != nil {
		return nil, err
	}
	return json.Marshal(encoded.Bytes())
}

func (t *tally) UnmarshalJSON(text []byte) error {
	var encoded []byte
	if err := json.Unmarshal(text, &encoded); err != nil {
		return err
	}
	var saved savedTally
	err := gob.NewDecoder(bytes.NewReader(encoded)).Decode(&saved)
	if *t = (tally{terms: saved.Terms, totals: saved.Totals, logged: saved.Logged}); saved.Weight != 0 {
		t.terms, t.unsplit = learn.Tally{saved.Sum, saved.Weight}, true
	}
	return err
}

package backends

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jobgpumonitor/jgm/test/build"
)

// Grafana asks backends what the shipped dashboards would, with these values
// chosen for their variables.
type Grafana struct {
	Metrics   Metrics
	Logs      Logs
	Since     time.Time
	Variables map[string]string
}

type dashboard struct {
	UID        string
	Panels     []panel
	Templating struct {
		List []struct {
			Name, Type string
			Query      json.RawMessage
		}
	}
}

type panel struct {
	Title, Type     string
	Datasource      struct{ Type string }
	Targets         []target
	Transformations []struct {
		Options struct{ Include struct{ Names []string } }
	}
}

type target struct {
	Expr, QueryType, LegendFormat string
	Instant                       bool
}

func dashboards(t testing.TB) (all []dashboard) {
	files, err := filepath.Glob(filepath.Join(build.Root(t), "deploy/grafana/dashboards/*.json"))
	require.NoError(t, err)
	require.NotEmpty(t, files)
	for _, file := range files {
		text, err := os.ReadFile(file)
		require.NoError(t, err)
		var d dashboard
		require.NoError(t, json.Unmarshal(text, &d), file)
		all = append(all, d)
	}
	return all
}

func (g Grafana) window() Window { return Window{g.Since, time.Now(), 2 * time.Second} }

// RequireData waits until every variable offers its chosen value, and every
// query of every panel gives data with the labels and columns that it shows.
func (g Grafana) RequireData(t *testing.T) {
	t.Helper()
	checks := map[string]func() error{}
	for _, d := range dashboards(t) {
		for _, v := range d.Templating.List {
			if v.Type == "query" {
				checks[d.UID+": $"+v.Name] = func() error { return g.offers(v.Query, g.Variables[v.Name]) }
			}
		}
		for _, p := range d.Panels {
			require.True(t, p.Type == "row" || len(p.Targets) > 0, "%s has no query", p.Title)
			for i, query := range p.Targets {
				checks[fmt.Sprintf("%s: %s, query %d", d.UID, p.Title, i+1)] = func() error { return g.check(p, query) }
			}
		}
	}
	t.Logf("asking %d queries", len(checks))
	require.EventuallyWithT(t, func(t *assert.CollectT) {
		for name, check := range checks {
			if assert.NoError(t, check(), name) {
				delete(checks, name)
			}
		}
	}, Patience, time.Second)
}

// Figures returns the last values of a panel's first query, by their legends.
func (g Grafana) Figures(t testing.TB, uid, title string) (map[string]float64, error) {
	for _, d := range dashboards(t) {
		if i := slices.IndexFunc(d.Panels, func(p panel) bool { return p.Title == title && p.Type != "row" }); d.UID == uid && i >= 0 {
			return g.figures(d.Panels[i], d.Panels[i].Targets[0])
		}
	}
	return nil, fmt.Errorf("%s has no panel %q", uid, title)
}

func (g Grafana) offers(variable json.RawMessage, chosen string) error {
	var query struct{ Field, Query string }
	if err := json.Unmarshal(variable, &query); err != nil {
		return err
	}
	values, err := g.Logs.FieldValues(query.Field, query.Query, g.window())
	if err == nil && !slices.Contains(values, chosen) {
		return fmt.Errorf("%q is not among %q", chosen, values)
	}
	return err
}

func (g Grafana) expand(expr string) string {
	return os.Expand(expr, func(name string) string {
		if name == "__range" {
			return fmt.Sprintf("%.0fs", time.Since(g.Since).Seconds())
		}
		return g.Variables[name]
	})
}

func (g Grafana) check(p panel, query target) error {
	if query.QueryType != "instant" {
		_, err := g.figures(p, query)
		return err
	}
	records, err := g.Logs.Records(g.expand(query.Expr), g.window())
	columns := []string{"_msg", "_time"}
	for _, transformation := range p.Transformations {
		columns = append(columns, transformation.Options.Include.Names...)
	}
	for _, column := range columns {
		filled := slices.ContainsFunc(records, func(record map[string]string) bool { return record[column] != "" })
		if !filled && column != "Time" && column != "Line" && !slices.Contains(sometimesEmpty, column) {
			err = errors.Join(err, fmt.Errorf("none of %d records has %s", len(records), column))
		}
	}
	return err
}

// A run that completed has nothing to try, and a short one gets no advice.
var sometimesEmpty = []string{"jgm.verdict.try", "jgm.verdict.advice"}

func (g Grafana) figures(p panel, query target) (map[string]float64, error) {
	var results []Series
	var err error
	switch expr := g.expand(query.Expr); {
	case p.Datasource.Type == "prometheus" && query.Instant:
		results, err = g.Metrics.At(expr, time.Now())
	case p.Datasource.Type == "prometheus":
		results, err = g.Metrics.Over(expr, g.window())
	case query.QueryType == "stats":
		results, err = g.Logs.Stats(expr, g.window())
	case query.QueryType == "statsRange":
		results, err = g.Logs.StatsOver(expr, g.window())
	default:
		err = fmt.Errorf("unknown kind of query %q", query.QueryType)
	}
	figures, some := map[string]float64{}, false
	for _, s := range results {
		legend := query.LegendFormat
		for name, value := range s.Labels {
			legend = strings.ReplaceAll(legend, "{{"+name+"}}", value)
		}
		if strings.Contains(legend, "{{") {
			return nil, fmt.Errorf("%v lacks a label of %q", s.Labels, query.LegendFormat)
		}
		for _, v := range s.Values {
			figures[legend], some = v, some || v > 0
		}
	}
	if err == nil && !some {
		err = fmt.Errorf("nothing above zero in %v", results) // a count of nothing is no data
	}
	return figures, err
}

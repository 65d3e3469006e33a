package main

import (
	"github.com/grafana/grafana-foundation-sdk/go/bargauge"
	"github.com/grafana/grafana-foundation-sdk/go/cog"
	"github.com/grafana/grafana-foundation-sdk/go/cog/variants"
	"github.com/grafana/grafana-foundation-sdk/go/common"
	"github.com/grafana/grafana-foundation-sdk/go/dashboard"
	"github.com/grafana/grafana-foundation-sdk/go/logs"
	"github.com/grafana/grafana-foundation-sdk/go/stat"
	"github.com/grafana/grafana-foundation-sdk/go/table"
	"github.com/grafana/grafana-foundation-sdk/go/timeseries"
)

// The newer dashboardv2 schema cannot be provisioned before Grafana 12.
type board = dashboard.DashboardBuilder //nolint:staticcheck // see above

func newBoard(uid, title, description, from string) *board {
	b := dashboard.NewDashboardBuilder(title) //nolint:staticcheck // as for board
	return b.Uid(uid).Description(description).Tags([]string{"jgm"}).
		Time(from, "now").Refresh("1m").Tooltip(dashboard.DashboardCursorSyncCrosshair).
		WithVariable(sourceVariable("metrics", "Metrics", metricsSource)).
		WithVariable(sourceVariable("logs", "Logs", logsSource)).
		Link(link("My jobs", "/d/jgm-my-jobs?var-user=${__user.login}")).
		Link(link("Cluster", "/d/jgm-cluster"))
}

func link(title, url string) *dashboard.DashboardLinkBuilder {
	return dashboard.NewDashboardLinkBuilder(title).Type(dashboard.DashboardLinkTypeLink).Url(url).Icon("dashboard")
}

type panelBuilder[B any] interface {
	Title(string) B
	Span(uint32) B
	Height(uint32) B
	Datasource(common.DataSourceRef) B
	WithTarget(cog.Builder[variants.Dataquery]) B
}

func fill[B panelBuilder[B]](b B, title string, span, height uint32, queries ...query) B {
	for i, q := range queries {
		b = b.WithTarget(q.build(string(rune('A' + i))))
	}
	return b.Title(title).Span(span).Height(height).Datasource(queries[0].source)
}

func lastValue() *common.ReduceDataOptionsBuilder {
	return common.NewReduceDataOptionsBuilder().Calcs([]string{"lastNotNull"})
}

func blue() *dashboard.FieldColorBuilder {
	return dashboard.NewFieldColorBuilder().Mode(dashboard.FieldColorModeIdFixed).FixedColor("blue")
}

func figure(title, unit string, q query) *stat.PanelBuilder {
	return fill(stat.NewPanelBuilder(), title, 4, 4, q).Unit(unit).NoValue("-").
		ReduceOptions(lastValue()).ColorScheme(blue()).GraphMode(common.BigValueGraphModeNone)
}

func graph(title, unit string, queries ...query) *timeseries.PanelBuilder {
	return fill(timeseries.NewPanelBuilder(), title, 12, 8, queries...).Unit(unit).FillOpacity(8).AxisSoftMin(0).
		Legend(common.NewVizLegendOptionsBuilder().ShowLegend(true).DisplayMode(common.LegendDisplayModeList).Placement(common.LegendPlacementBottom)).
		Tooltip(common.NewVizTooltipOptionsBuilder().Mode(common.TooltipDisplayModeMulti).Sort(common.SortOrderDescending)).
		OverrideByRegexp("/.*limit$/", []dashboard.DynamicConfigValue{
			{Id: "color", Value: map[string]any{"mode": "fixed", "fixedColor": "red"}},
			{Id: "custom.fillOpacity", Value: 0},
			{Id: "custom.lineStyle", Value: map[string]any{"fill": "dash", "dash": []int{8, 6}}},
		})
}

func ranking(title string, q query) *bargauge.PanelBuilder {
	return fill(bargauge.NewPanelBuilder(), title, 8, 8, q).Min(0).NoValue("none").ReduceOptions(lastValue()).ColorScheme(blue()).
		Orientation(common.VizOrientationHorizontal).DisplayMode(common.BarGaugeDisplayModeBasic)
}

func lines(title string, height uint32, expr string) *logs.PanelBuilder {
	return fill(logs.NewPanelBuilder(), title, 24, height, records(expr)).
		ShowTime(true).WrapLogMessage(true).EnableLogDetails(true).SortOrder(common.LogsSortOrderDescending)
}

// column shows a field of log records under a title.
type column struct{ field, title string }

var (
	when    = column{"_time", "When"}
	runID   = column{"jgm.run.id", "Run"}
	jobName = column{"service.name", "Name"}
)

// listing is a table of records. The data source gives their time as Time, their
// body as Line, and all else as JSON in labels.
func listing(title string, height uint32, expr string, columns ...column) *table.PanelBuilder {
	expr += " | fields _time, _msg"
	shown, order, titles := []string{}, map[string]int{}, map[string]string{}
	for i, c := range columns {
		name, builtIn := map[string]string{"_time": "Time", "_msg": "Line"}[c.field]
		if !builtIn {
			name, expr = c.field, expr+", "+c.field
		}
		shown, order[name], titles[name] = append(shown, name), i, c.title
	}
	b := fill(table.NewPanelBuilder(), title, 24, height, records(expr)).NoValue("-").Inspect(true).
		Transformations([]dashboard.DataTransformerConfig{
			{Id: "extractFields", Options: map[string]any{"source": "labels", "format": "json"}},
			{Id: "filterFieldsByName", Options: map[string]any{"include": map[string]any{"names": shown}}},
			{Id: "organize", Options: map[string]any{"indexByName": order, "renameByName": titles}},
		})
	if _, ok := titles[runID.field]; ok {
		b.OverrideByName(runID.title, cellLink("Open the job", "/d/jgm-job?var-run=${__value.text:percentencode}&${__url_time_range}"))
	}
	return b
}

func cellLink(title, url string) []dashboard.DynamicConfigValue {
	return []dashboard.DynamicConfigValue{{Id: "links", Value: []map[string]string{{"title": title, "url": url}}}}
}

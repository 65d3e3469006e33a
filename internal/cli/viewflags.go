package cli

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/jobgpumonitor/jgm/internal/view"
)

// seconds is a flag for a pause between refreshes: 5, 0.5 or 2m.
type seconds time.Duration

func (s *seconds) Type() string { return "SECONDS" }

func (s *seconds) String() string {
	return strconv.FormatFloat(time.Duration(*s).Seconds(), 'f', -1, 64)
}

func (s *seconds) Set(text string) error {
	if _, err := strconv.ParseFloat(text, 64); err == nil {
		text += "s"
	}
	d, err := time.ParseDuration(text)
	if err != nil || d < 100*time.Millisecond {
		return errors.New("want a number of seconds, 0.1 or more")
	}
	*s = seconds(d)
	return nil
}

// viewFlags are the flags that every view has.
type viewFlags struct {
	json  bool
	watch seconds
}

// addViewFlags gives cmd --json and --watch[=SECONDS]; a bare --watch means every.
func addViewFlags(cmd *cobra.Command, every time.Duration) *viewFlags {
	f, bare := &viewFlags{}, seconds(every)
	cmd.Flags().BoolVar(&f.json, "json", false, "print JSON; with --watch, a line for each refresh")
	cmd.Flags().VarPF(&f.watch, "watch", "w", "refresh full screen, every so many seconds").NoOptDefVal = bare.String()
	return f
}

// showView loads data and shows it as the flags ask: rendered or as JSON, once
// or refreshed.
func showView[T any](cmd *cobra.Command, f *viewFlags, load func(context.Context) (T, error), render func(io.Writer, view.Screen, T) error) error {
	out := cmd.OutOrStdout()
	if f.watch == 0 {
		data, err := load(cmd.Context())
		switch {
		case err != nil:
			return err
		case f.json:
			return printJSON(out, data)
		}
		return render(out, view.Detect(out), data)
	}
	if f.json {
		out = struct{ io.Writer }{out} // lines of JSON scroll by, even on a terminal
		render = func(w io.Writer, _ view.Screen, data T) error {
			enc := json.NewEncoder(w)
			enc.SetEscapeHTML(false)
			return enc.Encode(data)
		}
	}
	return view.Watch(cmd.Context(), out, view.Page{
		Title:    cmd.CommandPath() + ", every " + f.watch.String() + "s",
		Interval: time.Duration(f.watch),
		Load: func(ctx context.Context) (view.Draw, error) {
			data, err := load(ctx)
			if err != nil {
				return nil, err
			}
			return func(s view.Screen) view.Frame {
				var text strings.Builder
				if err := render(&text, s, data); err != nil {
					text.WriteString(view.Safe(err.Error()))
				}
				return view.TextFrame(text.String())
			}, nil
		},
	})
}

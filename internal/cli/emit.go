package cli

import (
	"context"
	"errors"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/jobgpumonitor/jgm/wrapper"
	"github.com/jobgpumonitor/jgm/wrapper/hook"
)

// emitPatience is how long a job script waits for storage.
const emitPatience = 5 * time.Second

func emitCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "emit TYPE [NAME=VALUE...]",
		Short: "Record a stage, values, progress or an event from a shell script",
		Long: `Record something in the job's run, inside or outside "jgm run".

  stage name=NAME         begin a stage; it lasts until the next one
  stage done=true         end it
  values NAME=NUMBER...   numbers, with an optional step=N
  progress n=N total=N    a progress bar, with an optional name= and unit=
  any other TYPE          the event jgm.custom.TYPE, with these fields

Outside "jgm run" nothing lives on to end a stage, so its span marks only the
moment. A failure to record is a warning, and does not fail the script.`,
		Example: `  jgm emit stage name=eval
  jgm emit values loss=0.12 step=10
  jgm emit checkpoint path=model.pt epoch=3`,
		ValidArgs: []string{"stage", "values", "progress"},
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				return errors.New("emit needs a type, as in: jgm emit stage name=eval")
			}
			now := time.Now()
			line, err := hook.Compose(args[0], args[1:], now)
			if err != nil {
				return err
			}
			// srun copies the variable to nodes where nothing listens.
			if socket := os.Getenv(hook.SocketVariable); socket != "" && hook.Send(socket, line) == nil {
				return nil
			}
			rec := wrapper.OpenRecorder()
			if rec == nil {
				return nil
			}
			err = hook.Record(rec, line, now)
			ctx, cancel := context.WithTimeout(cmd.Context(), emitPatience)
			defer cancel()
			_ = rec.Close(ctx) // the recorder warns
			return err
		},
	}
}

package runs

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/jobgpumonitor/jgm/internal/story"
	"github.com/jobgpumonitor/jgm/schema"
)

// outputFiles are the files that the scheduler sends a job's output to.
type outputFiles []*outputFile

type outputFile struct {
	path, stream string
	offset       int64
}

// outputPaths returns where a job's output went, or "".
func outputPaths(s *story.Summary) (stdout, stderr string) {
	stdout = s.Job.Stdout
	// Before 24.05, Slurm forgets the path minutes after the end. Its default is worth a look.
	if stdout == "" && s.Scheduler == "slurm" && s.Job.WorkDir != "" {
		usual := filepath.Join(s.Job.WorkDir, "slurm-"+s.JobID+".out")
		if mtime, _ := stamp(usual); mtime != 0 {
			stdout = usual
		}
	}
	return stdout, cmp.Or(s.Job.Stderr, stdout)
}

// openOutputFiles returns nil when the job has none that can be read, and then perhaps why.
func openOutputFiles(s *story.Summary, stream string) (outputFiles, error) {
	var files outputFiles
	stdout, stderr := outputPaths(s)
	if stdout != "" && stream != schema.StreamStderr {
		files = append(files, &outputFile{path: stdout, stream: schema.StreamStdout})
	}
	if stderr != "" && stream != schema.StreamStdout && (stderr != stdout || len(files) == 0) {
		files = append(files, &outputFile{path: stderr, stream: schema.StreamStderr})
	}
	var why error
	for _, file := range files {
		f, err := file.open()
		if err == nil {
			return files, f.Close()
		}
		why = cmp.Or(why, err)
	}
	return nil, why
}

// open is called for each read, since NFS shows new data for certain only to a new open.
func (o *outputFile) open() (*os.File, error) {
	f, err := os.OpenFile(o.path, os.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	info, err := f.Stat()
	if err == nil && !info.Mode().IsRegular() {
		err = fmt.Errorf("its output goes to %s, which is not a file", o.path)
	}
	if err != nil {
		return nil, errors.Join(err, f.Close())
	}
	// A requeue truncates the file.
	if info.Size() < o.offset {
		o.offset = 0
	}
	return f, nil
}

func (files outputFiles) read(last bool, yield func(Line) error) error {
	for _, file := range files {
		if err := file.read(last, yield); err != nil {
			return err
		}
	}
	return nil
}

func (o *outputFile) read(last bool, yield func(Line) error) error {
	// A longer line is shown in pieces.
	const longest = 256 << 10
	f, err := o.open()
	if err != nil {
		if errors.Is(err, fs.ErrPermission) {
			return err
		}
		return nil
	}
	defer f.Close()
	lines := bufio.NewReaderSize(io.NewSectionReader(f, o.offset, 1<<62), longest)
	for {
		raw, err := lines.ReadSlice('\n')
		atEnd := errors.Is(err, io.EOF)
		if err != nil && !atEnd && !errors.Is(err, bufio.ErrBufferFull) {
			return err
		}
		if len(raw) == 0 {
			return nil
		}
		// Of a line that was redrawn, as by a progress bar, the last state is shown.
		text := bytes.TrimRight(raw, "\r\n")
		redraws := bytes.LastIndexByte(text, '\r') + 1
		l := Line{Stream: o.stream, Text: string(text[redraws:]), Partial: atEnd && !last}
		switch {
		case l.Partial, errors.Is(err, bufio.ErrBufferFull) && redraws > 0:
			o.offset += int64(redraws)
			if !l.Partial {
				lines.Reset(io.NewSectionReader(f, o.offset, 1<<62))
				continue
			}
		default:
			o.offset += int64(len(raw))
		}
		if err := yield(l); err != nil || atEnd {
			return err
		}
	}
}

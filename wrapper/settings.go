package wrapper

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/jobgpumonitor/jgm/internal/mask"
)

// Settings are what the JGM_* variables say of recording.
type Settings struct {
	Disabled   bool
	Debug      bool
	Fsync      bool
	Files      bool // JGM_SINKS
	Stderr     bool
	Heartbeat  time.Duration
	Sample     time.Duration // 0 unless set; see sampleInterval
	Hang       time.Duration // 0 is off
	EnvInclude mask.Names
}

// ReadSettings reads the variables. A bad value gives a complaint and the default.
func ReadSettings(getenv func(string) string) (s Settings, complaints []error) {
	s = Settings{Files: true, Heartbeat: 15 * time.Second, Hang: 10 * time.Minute, EnvInclude: mask.ParseNames(getenv("JGM_ENV_INCLUDE"))}
	for _, setting := range []struct {
		name, standard string
		parse          func(string) error
	}{
		{"JGM_DISABLED", "0", parseSwitch(&s.Disabled)},
		{"JGM_DEBUG", "0", parseSwitch(&s.Debug)},
		{"JGM_FSYNC", "0", parseSwitch(&s.Fsync)},
		{"JGM_SINKS", "file", s.parseSinks},
		{"JGM_HEARTBEAT_S", "15", parseSeconds(&s.Heartbeat, false)},
		{"JGM_SAMPLE_S", "10", parseSeconds(&s.Sample, false)},
		{"JGM_HANG_S", "600", parseSeconds(&s.Hang, true)},
	} {
		if text := strings.TrimSpace(getenv(setting.name)); text != "" {
			if err := setting.parse(strings.ToLower(text)); err != nil {
				complaints = append(complaints, fmt.Errorf("%s=%q is %w; using %s", setting.name, text, err, setting.standard))
			}
		}
	}
	return s, complaints
}

// sampleInterval is the pause between samples once the command is that old.
func (s Settings) sampleInterval(age time.Duration) time.Duration {
	if s.Sample > 0 {
		return s.Sample
	}
	interval := 10 * time.Second
	if age >= time.Hour {
		interval = time.Minute
	}
	if s.Hang > 0 { // a hang is seen in the samples
		interval = min(interval, s.Hang/4)
	}
	return interval
}

func parseSwitch(to *bool) func(string) error {
	return func(text string) error {
		switch text {
		case "1", "true", "yes", "on":
			*to = true
		case "0", "false", "no", "off":
		default:
			return errors.New("not 1 or 0")
		}
		return nil
	}
}

func parseSeconds(to *time.Duration, zeroIsOff bool) func(string) error {
	return func(text string) error {
		if _, err := strconv.ParseFloat(text, 64); err == nil {
			text += "s"
		}
		d, err := time.ParseDuration(text)
		if err != nil || d < 10*time.Millisecond && (d != 0 || !zeroIsOff) {
			return errors.New("not a number of seconds, 0.01 or more")
		}
		*to = d
		return nil
	}
}

func (s *Settings) parseSinks(text string) error {
	var files, stderr bool
	for _, sink := range strings.FieldsFunc(text, func(r rune) bool { return r == ',' || r == ' ' }) {
		files, stderr = files || sink == "file", stderr || sink == "stderr"
		if sink != "file" && sink != "stderr" {
			files, stderr = false, false
			break
		}
	}
	if !files && !stderr {
		return errors.New("not file, stderr or both")
	}
	s.Files, s.Stderr = files, stderr
	return nil
}

package hook

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// checkSettings warns of bad values among the settings that the Python package
// reads. The package itself, in however many processes, takes the default silently.
func checkSettings(getenv func(string) string, warn func(error)) {
	switches := []string{"1", "0", "true", "false", "yes", "no", "on", "off"}
	for _, setting := range []struct {
		name, fallback string
		choices        []string
		orNumber       bool
	}{
		{"JGM_RANK_MODE", "rank0", []string{"rank0", "all", "off"}, false},
		{"JGM_LOGGING_LEVEL", "warning", []string{"debug", "info", "warning", "warn", "error", "critical", "off"}, true},
		{"JGM_TQDM", "1", switches, false},
		{"JGM_FAULTHANDLER", "1", switches, false},
		{"JGM_CAPTURE_LOCALS", "0", switches, false},
		{"JGM_KEEP_BUFFERING", "0", switches, false},
	} {
		value := strings.ToLower(strings.TrimSpace(getenv(setting.name)))
		if _, err := strconv.ParseUint(value, 10, 31); err == nil && setting.orNumber {
			continue
		}
		if value != "" && !slices.Contains(setting.choices, value) && warn != nil {
			warn(fmt.Errorf("%s=%q is not one of %s; using %s",
				setting.name, getenv(setting.name), strings.Join(setting.choices, ", "), setting.fallback))
		}
	}
}

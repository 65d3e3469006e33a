package wrapper

import (
	"os"
	"slices"
	"strings"

	"go.opentelemetry.io/otel/attribute"

	"github.com/jobgpumonitor/jgm/internal/mask"
)

// Container is the container that a process runs in. Without one, Runtime is "".
type Container struct{ Runtime, Image string }

// Each runtime leaves a variable or a file behind. Apptainer sets Singularity's
// too, and enroot runs Docker's images, so the order matters.
var containerSigns = []struct{ runtime, variable, file, imageVariable string }{
	{"apptainer", "APPTAINER_CONTAINER", "", "APPTAINER_CONTAINER"},
	{"singularity", "SINGULARITY_CONTAINER", "/.singularity.d", "SINGULARITY_CONTAINER"},
	{"enroot", "ENROOT_PID", "", "SLURM_SPANK__SLURM_SPANK_OPTION_pyxis_container_image"},
	{"shifter", "SHIFTER_RUNTIME", "", "SHIFTER_IMAGEREQUEST"},
	{"charliecloud", "CH_RUNNING", "", ""},
	{"kubernetes", "KUBERNETES_SERVICE_HOST", "", ""},
	{"podman", "", "/run/.containerenv", ""},
	{"docker", "", "/.dockerenv", ""},
}

// FindContainer looks for the signs of a container.
func FindContainer(getenv func(string) string) Container {
	for _, sign := range containerSigns {
		if sign.variable != "" && getenv(sign.variable) != "" {
			return Container{sign.runtime, getenv(sign.imageVariable)}
		}
	}
	for _, sign := range containerSigns {
		if _, err := os.Lstat(sign.file); err == nil {
			return Container{Runtime: sign.runtime}
		}
	}
	return Container{}
}

// The variables that explain how a job ran. JGM_ENV_INCLUDE adds to them.
var recordedVariables = mask.Names{
	"SLURM_", "OAR_", "PBS_", "LSB_", "QG_", "JGM_",
	"CUDA_", "NVIDIA_", "NCCL_", "ROCR_", "HIP_", "GPU_DEVICE_ORDINAL",
	"PYTORCH_", "TORCH_", "TORCHELASTIC_", "XLA_", "JAX_", "TF_", "OMP_", "MKL_",
	"RANK", "LOCAL_RANK", "WORLD_SIZE", "LOCAL_WORLD_SIZE", "MASTER_ADDR", "MASTER_PORT", "OMPI_COMM_WORLD_",
	"CONDA_DEFAULT_ENV", "CONDA_PREFIX", "VIRTUAL_ENV", "LOADEDMODULES",
}

// Bounds on the recorded environment.
const (
	maxVariables     = 256
	maxVariableBytes = 2 << 10
)

// recordedEnvironment returns the allow-listed variables. The recorder masks them.
func recordedEnvironment(environ []string, include mask.Names, m *mask.Masker) (vars []attribute.KeyValue) {
	for _, entry := range slices.Sorted(slices.Values(environ)) {
		name, value, _ := strings.Cut(entry, "=")
		if len(vars) < maxVariables && (recordedVariables.Match(name) || include.Match(name)) {
			vars = append(vars, attribute.String(name, shorten(value, maxVariableBytes, m)))
		}
	}
	return vars
}

func shorten(text string, limit int, m *mask.Masker) string {
	if len(text) <= limit {
		return text
	}
	return m.Unfinished(text[:limit]) + "..."
}

// setVariables returns environ with the entries added, or in place of those of their names.
func setVariables(environ []string, entries ...string) []string {
	environ = slices.Clone(environ)
	for _, entry := range entries {
		prefix := entry[:strings.IndexByte(entry, '=')+1]
		environ = append(slices.DeleteFunc(environ, func(old string) bool { return strings.HasPrefix(old, prefix) }), entry)
	}
	return environ
}

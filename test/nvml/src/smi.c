/* A stand-in for nvidia-smi's CSV queries, with -l and -lms. */
#define PROGRAM
#include "script.h"

static int cards, process;

/* cell prints one field, or its header when there is no card. It returns 0 for an unknown field. */
static int cell(const char *field, struct card *c, int index) {
#define FIELD(name, unit, format, value) \
	if (!strcmp(field, name)) return c ? printf(format, value) : printf("%s", name unit), 1
	if (c && c->slices && !strncmp(field, "utilization.", 12)) return printf("[N/A]");
	FIELD("index", "", "%d", index);
	FIELD("count", "", "%d", cards);
	FIELD("uuid", "", "%s", c->uuid);
	FIELD("gpu_uuid", "", "%s", c->uuid);
	FIELD("name", "", "%s", c->model);
	FIELD("pci.bus_id", "", "00000000:%02X:00.0", c->bus);
	FIELD("utilization.gpu", " [%]", "%.0f %%", c->utilization);
	FIELD("utilization.memory", " [%]", "%.0f %%", c->busy);
	FIELD("memory.used", " [MiB]", "%.0f MiB", c->used / (1 << 20));
	FIELD("memory.total", " [MiB]", "%.0f MiB", c->total / (1 << 20));
	FIELD("power.draw", " [W]", "%.2f W", c->power);
	FIELD("power.limit", " [W]", "%.2f W", c->limit);
	FIELD("enforced.power.limit", " [W]", "%.2f W", c->limit);
	FIELD("temperature.gpu", "", "%.0f", c->temperature);
	FIELD("clocks.current.sm", " [MHz]", "%.0f MHz", c->sm);
	FIELD("clocks.current.memory", " [MHz]", "%.0f MHz", c->mem);
	FIELD("mig.mode.current", "", "%s", c->slices ? "Enabled" : "[N/A]");
	FIELD("clocks_throttle_reasons.active", "", "0x%016llX", (unsigned long long)c->throttle);
	FIELD("ecc.errors.corrected.volatile.total", "", "%.0f", c->corrected);
	FIELD("ecc.errors.uncorrected.volatile.total", "", "%.0f", c->uncorrected);
	FIELD("pid", "", "%u", c->process[process].pid);
	FIELD("used_gpu_memory", " [MiB]", "%llu MiB", c->process[process].memory >> 20);
	return 0;
}

static void row(const char *fields, struct card *c, int index) {
	char *copy = strdup(fields), *rest = copy, *field;
	while ((field = strsep(&rest, ","))) {
		if (!cell(field, c, index)) {
			printf("\nField \"%s\" is not a valid field to query.\n", field);
			exit(2);
		}
		printf(rest ? ", " : "\n");
	}
	free(copy);
}

int main(int argc, char **argv) {
	const char *gpus = NULL, *apps = NULL;
	long pause = 0;
	for (int i = 1; i < argc; i++) {
		if (!strncmp(argv[i], "--query-gpu=", 12)) gpus = argv[i] + 12;
		if (!strncmp(argv[i], "--query-compute-apps=", 21)) apps = argv[i] + 21;
		if (!strcmp(argv[i], "-lms") && i + 1 < argc) pause = atol(argv[++i]);
		else if (!strcmp(argv[i], "-l") && i + 1 < argc) pause = 1000 * atol(argv[++i]);
	}
	if (!gpus && !apps) return puts("Invalid combination of input arguments."), 2;
	for (int round = 0;; round++) {
		enter(-1);
		if (script.init) return puts("Failed to initialize NVML: Driver/library version mismatch"), 18;
		if (round == 0) row(gpus ? gpus : apps, NULL, 0);
		for (cards = 0; visible(cards) >= 0;) cards++;
		for (int n = 0; n < cards; n++) {
			struct card *c = &script.cards[visible(n)];
			if (c->lost) printf("Unable to determine the device handle for GPU0000:%02X:00.0: Unknown Error\n", c->bus);
			else if (c->denied) continue;
			else if (gpus) row(gpus, c, n);
			else for (process = 0; process < c->processes; process++) row(apps, c, n);
		}
		pthread_mutex_unlock(&lock);
		if (fflush(stdout) || !pause) return 0;
		nanosleep(&(struct timespec){pause / 1000, pause % 1000 * 1000000}, NULL);
	}
}
